//! This module writes and reads protobuf by field number, and so shares no type with the daemon.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proto(pub Vec<u8>);

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn proto() -> Proto {
    Proto::default()
}

impl Proto {
    /// Adds a text or a message.
    pub fn with(mut self, field: u32, value: impl AsRef<[u8]>) -> Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    pub fn number(mut self, field: u32, value: u64) -> Self {
        encode_key(field, WireType::Varint, &mut self.0);
        encode_varint(value, &mut self.0);
        self
    }

    /// Adds an entry of a map, or a message of two texts.
    pub fn pair(self, field: u32, key: &str, value: &str) -> Self {
        self.with(field, proto().with(1, key).with(2, value))
    }

    /// Returns each value of a field. A number comes as its digits.
    pub fn all(&self, wanted: u32) -> Vec<Proto> {
        let (mut rest, mut values) = (&self.0[..], Vec::new());
        while !rest.is_empty() {
            let (field, wire_type) = decode_key(&mut rest).unwrap();
            let number = decode_varint(&mut rest).unwrap();
            let value = match wire_type {
                WireType::Varint => number.to_string().into_bytes(),
                _ => rest.split_off(..number as usize).unwrap().to_vec(),
            };
            values.extend((field == wanted).then_some(Proto(value)));
        }
        values
    }

    pub fn get(&self, field: u32) -> Proto {
        self.all(field).pop().unwrap_or_default()
    }

    pub fn text(&self, field: u32) -> String {
        String::from_utf8(self.get(field).0).unwrap()
    }
}
