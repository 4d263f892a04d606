//! This module counts the entries of the kubelet's reply before it is decoded. An entry of two bytes
//! can take seventy once decoded.

use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// A node has a few hundred pods, each with a few containers and resources.
pub const MAX_OBJECTS: usize = 1 << 16;
/// A plugin can share a GPU out under thousands of ids. The largest reply has fewer UUIDs than this.
pub const MAX_DEVICE_IDS: usize = 1 << 19;

/// These are the repeated fields that `pod_resources` decodes, by their tags.
enum List {
    Objects(&'static [(u32, List)]),
    DeviceIds,
}

const PLUGIN_DEVICES: List = List::Objects(&[(2, List::DeviceIds)]);
const CLAIMS: List = List::Objects(&[(4, List::Objects(&[]))]);
const CONTAINERS: List = List::Objects(&[(2, PLUGIN_DEVICES), (5, CLAIMS)]);
const PODS: List = List::Objects(&[(3, CONTAINERS)]);

#[derive(Default)]
struct Counts {
    objects: usize,
    device_ids: usize,
}

pub fn is_within_limits(reply: &[u8]) -> Result<bool, DecodeError> {
    let mut counts = Counts::default();
    counts.add(reply, &[(1, PODS)])?;
    Ok(counts.fit())
}

impl Counts {
    fn fit(&self) -> bool {
        self.objects <= MAX_OBJECTS && self.device_ids <= MAX_DEVICE_IDS
    }

    fn add(&mut self, mut rest: &[u8], lists: &[(u32, List)]) -> Result<(), DecodeError> {
        while !rest.is_empty() && self.fit() {
            let (tag, wire_type) = decode_key(&mut rest)?;
            let start = rest;
            skip_field(wire_type, tag, &mut rest, DecodeContext::default())?;
            match lists.iter().find(|(known, _)| *known == tag) {
                Some((_, List::Objects(inner))) if wire_type == WireType::LengthDelimited => {
                    self.objects += 1;
                    let mut object = &start[..start.len() - rest.len()];
                    let _length = decode_varint(&mut object)?;
                    self.add(object, inner)?;
                }
                Some((_, List::DeviceIds)) => self.device_ids += 1,
                _ => {}
            }
        }
        Ok(())
    }
}
