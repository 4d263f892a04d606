//! The distinct kernels of one message, within the protocol's limits.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;

use hopper_protocol::{Kernel, MAX_KERNELS, MAX_NAME_BYTES};

use crate::shapes::Shape;

/// With the other limits, this keeps a message under the largest size.
const MAX_TOTAL_NAME_BYTES: usize = 1 << 20;

/// The fields have the meanings of those of [`Kernel`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub max_active_blocks: Option<u32>,
    pub max_active_clusters: Option<u32>,
    pub registers: u32,
    pub shared_bytes: u32,
    pub shared_config_bytes: Option<u32>,
}

/// A kernel as it was launched. Its name must keep its address for as long as the table grows.
#[derive(Clone, Copy)]
pub struct KernelRef<'a> {
    pub name: &'a CStr,
    pub geometry: Geometry,
    pub shape: Option<&'a Arc<Shape>>,
}

/// The addresses of the name and of the shape, and the geometry.
pub type Key = (usize, usize, Geometry);

impl KernelRef<'_> {
    pub fn key(&self) -> Key {
        (
            self.name.as_ptr().addr(),
            self.shape.map_or(0, |shape| Arc::as_ptr(shape).addr()),
            self.geometry,
        )
    }
}

#[derive(Default)]
pub struct KernelTable {
    indexes: HashMap<Key, u32>,
    pub kernels: Vec<Kernel>,
    /// These keep the addresses in the keys from being used again.
    shapes: Vec<Arc<Shape>>,
    name_bytes: usize,
}

impl KernelTable {
    /// Returns `None` for a new kernel when the table is full.
    pub fn index(&mut self, kernel: KernelRef) -> Option<u32> {
        if let Some(&index) = self.indexes.get(&kernel.key()) {
            return Some(index);
        }
        if self.kernels.len() >= MAX_KERNELS || self.name_bytes >= MAX_TOTAL_NAME_BYTES {
            return None;
        }
        let KernelRef {
            name,
            geometry,
            shape,
        } = kernel;
        let printable = |&byte: &u8| {
            if byte == b' ' || byte.is_ascii_graphic() {
                char::from(byte)
            } else {
                '?'
            }
        };
        let name: String = name
            .to_bytes()
            .iter()
            .take(MAX_NAME_BYTES)
            .map(printable)
            .collect();
        self.name_bytes += name.len();
        let index = self.kernels.len() as u32;
        self.kernels.push(Kernel {
            name,
            grid: geometry.grid,
            block: geometry.block,
            cluster: geometry.cluster,
            max_active_blocks: geometry.max_active_blocks,
            max_active_clusters: geometry.max_active_clusters,
            registers: geometry.registers,
            shared_bytes: geometry.shared_bytes,
            shared_config_bytes: geometry.shared_config_bytes,
            gemm: shape.and_then(|shape| shape.gemm),
            tensor_maps: shape
                .map(|shape| shape.tensor_maps.clone())
                .unwrap_or_default(),
        });
        self.shapes.extend(shape.cloned());
        self.indexes.insert(kernel.key(), index);
        Some(index)
    }
}
