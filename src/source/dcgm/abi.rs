//! This module defines DCGM's structs and constants, which are the same from 3.3 to 4.6. A test
//! compares them with the numbers that NVIDIA's headers give.

pub const MAX_GPUS: usize = 32;
pub const MAX_HIERARCHY: usize = MAX_GPUS * 14;
/// This is DCGM 3's limit.
pub const MAX_GROUP: usize = 64;

pub const GPU: u32 = 1;
pub const GPU_INSTANCE: u32 = 4;

pub const EMPTY_GROUP: u32 = 1;
pub const AUTO_MODE: u32 = 1;
pub const LIVE_DATA: u32 = 1;

pub const VERSION_MISMATCH: i32 = -12;
pub const CONNECTION_NOT_VALID: i32 = -21;
pub const NVML_NOT_LOADED: i32 = -56;

/// Each starts a run of 16 codes for "no value".
const INT32_BLANK: i64 = 0x7fff_fff0;
const INT64_BLANK: i64 = 0x7fff_ffff_ffff_fff0;
const FP64_BLANK: f64 = 140_737_488_355_328.0;

pub const fn version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

#[repr(C)]
pub struct ConnectParams {
    pub version: u32,
    pub persist_after_disconnect: u32,
    pub timeout_ms: u32,
    pub is_unix_socket: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Entity {
    pub kind: u32,
    pub id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct MigEntry {
    pub entity: Entity,
    pub parent: Entity,
    gpu_uuid: [u32; 32],
    gpu_index: u32,
    pub instance: u32,
    rest: [u32; 3],
}

#[repr(C)]
pub struct Hierarchy {
    pub version: u32,
    pub count: u32,
    pub entries: [MigEntry; MAX_HIERARCHY],
}

type Payload = [u8; 4096];

#[repr(C)]
pub struct ValueV1 {
    version: u32,
    field: u16,
    kind: u16,
    status: i32,
    stamp: i64,
    payload: Payload,
}

#[derive(Clone)]
#[repr(C)]
pub struct ValueV2 {
    version: u32,
    entity: Entity,
    field: u16,
    kind: u16,
    status: i32,
    unused: u32,
    stamp: i64,
    payload: Payload,
}

#[derive(Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Text(String),
    Blob(Box<Payload>),
    /// The value is not supported or not read yet, or the driver failed to give it.
    Blank,
    Malformed,
}

#[derive(Debug)]
pub struct FieldValue {
    pub entity: Entity,
    pub field: u16,
    /// The stamp is in microseconds on the engine's wall clock.
    pub stamp: i64,
    pub value: Value,
}

impl ValueV1 {
    pub fn answer(&self, entity: Entity) -> FieldValue {
        FieldValue {
            entity,
            field: self.field,
            stamp: self.stamp,
            value: decode(self.status, self.kind, &self.payload),
        }
    }
}

impl ValueV2 {
    pub const EMPTY: Self = Self {
        version: version::<Self>(2),
        entity: Entity { kind: 0, id: 0 },
        field: 0,
        kind: 0,
        status: 0,
        unused: 0,
        stamp: 0,
        payload: [0; 4096],
    };

    pub fn answer(&self) -> FieldValue {
        let value = decode(self.status, self.kind, &self.payload);
        FieldValue {
            entity: self.entity,
            field: self.field,
            stamp: self.stamp,
            value,
        }
    }
}

fn decode(status: i32, kind: u16, payload: &Payload) -> Value {
    if status != 0 {
        return Value::Blank;
    }
    let word = std::array::from_fn(|at| payload[at]);
    match u8::try_from(kind) {
        Ok(b'i') => match i64::from_ne_bytes(word) {
            INT64_BLANK.. | INT32_BLANK..=0x7fff_ffff => Value::Blank,
            number => Value::Number(number as f64),
        },
        Ok(b'd') => match f64::from_ne_bytes(word) {
            number if number >= FP64_BLANK => Value::Blank,
            number => Value::Number(number),
        },
        Ok(b's') => match std::ffi::CStr::from_bytes_until_nul(&payload[..256])
            .map(std::ffi::CStr::to_str)
        {
            Ok(Ok(text)) if text.is_empty() || text.starts_with("<<<") => Value::Blank,
            Ok(Ok(text)) => Value::Text(text.into()),
            _ => Value::Malformed,
        },
        Ok(b'b') => Value::Blob(Box::new(*payload)),
        _ => Value::Malformed,
    }
}

/// A GPU's MIG attributes are an array: a head with the count, then an entry per compute instance.
const MIG_ATTRIBUTES_SIZE: usize = 64;
const MIG_COUNT_AT: usize = 4;
const MIG_INSTANCE_AT: usize = 12;
const MIG_SMS_AT: usize = 20;

/// Returns the SMs of a GPU instance's compute instances.
pub fn instance_sms(attributes: &Payload, instance: u32) -> Option<u32> {
    let number =
        |entry: &[u8], at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| entry[at + byte]));
    let entries = attributes
        .chunks_exact(MIG_ATTRIBUTES_SIZE)
        .skip(1)
        .take(number(attributes, MIG_COUNT_AT) as usize);
    let own = entries.filter(|entry| number(entry, MIG_INSTANCE_AT) == instance);
    own.map(|entry| number(entry, MIG_SMS_AT))
        .reduce(u32::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use standin_dcgm::header;

    use super::*;

    #[test]
    fn structs_are_laid_out_as_in_nvidias_headers() {
        for (name, ours) in [
            ("dcgmConnectV2Params_v2", size_of::<ConnectParams>()),
            (
                "dcgmConnectV2Params_v2.persistAfterDisconnect",
                offset_of!(ConnectParams, persist_after_disconnect),
            ),
            (
                "dcgmConnectV2Params_v2.timeoutMs",
                offset_of!(ConnectParams, timeout_ms),
            ),
            (
                "dcgmConnectV2Params_v2.addressIsUnixSocket",
                offset_of!(ConnectParams, is_unix_socket),
            ),
            (
                "dcgmConnectV2Params_version2",
                version::<ConnectParams>(2) as usize,
            ),
            ("dcgmGroupEntityPair_t", size_of::<Entity>()),
            ("dcgmGroupEntityPair_t.entityId", offset_of!(Entity, id)),
            ("dcgmFieldValue_v1", size_of::<ValueV1>()),
            ("dcgmFieldValue_v1.fieldId", offset_of!(ValueV1, field)),
            ("dcgmFieldValue_v1.fieldType", offset_of!(ValueV1, kind)),
            ("dcgmFieldValue_v1.status", offset_of!(ValueV1, status)),
            ("dcgmFieldValue_v1.ts", offset_of!(ValueV1, stamp)),
            ("dcgmFieldValue_v1.value", offset_of!(ValueV1, payload)),
            ("dcgmFieldValue_v2", size_of::<ValueV2>()),
            (
                "dcgmFieldValue_v2.entityGroupId",
                offset_of!(ValueV2, entity.kind),
            ),
            ("dcgmFieldValue_v2.entityId", offset_of!(ValueV2, entity.id)),
            ("dcgmFieldValue_v2.fieldId", offset_of!(ValueV2, field)),
            ("dcgmFieldValue_v2.fieldType", offset_of!(ValueV2, kind)),
            ("dcgmFieldValue_v2.status", offset_of!(ValueV2, status)),
            ("dcgmFieldValue_v2.ts", offset_of!(ValueV2, stamp)),
            ("dcgmFieldValue_v2.value", offset_of!(ValueV2, payload)),
            ("dcgmMigHierarchy_v2", size_of::<Hierarchy>()),
            ("dcgmMigHierarchy_v2.count", offset_of!(Hierarchy, count)),
            (
                "dcgmMigHierarchy_v2.entityList",
                offset_of!(Hierarchy, entries),
            ),
            (
                "dcgmMigHierarchy_version2",
                version::<Hierarchy>(2) as usize,
            ),
            ("dcgmMigHierarchyInfo_v2", size_of::<MigEntry>()),
            (
                "dcgmMigHierarchyInfo_v2.parent",
                offset_of!(MigEntry, parent),
            ),
            (
                "dcgmMigHierarchyInfo_v2.info.nvmlInstanceId",
                offset_of!(MigEntry, instance),
            ),
            ("dcgmDeviceMigAttributes_v1", MIG_ATTRIBUTES_SIZE),
            ("dcgmDeviceMigAttributes_v1.migDevicesCount", MIG_COUNT_AT),
            (
                "dcgmDeviceMigAttributes_v1.migAttributesInfo.gpuInstanceId",
                MIG_INSTANCE_AT,
            ),
            (
                "dcgmDeviceMigAttributes_v1.migAttributesInfo.multiprocessorCount",
                MIG_SMS_AT,
            ),
        ] {
            assert_eq!(ours, header::<usize>(name), "{name}");
        }
    }

    #[test]
    fn constants_are_as_in_nvidias_headers() {
        for (name, ours) in [
            ("DCGM_MAX_NUM_DEVICES", MAX_GPUS as i64),
            ("DCGM_FE_GPU", GPU.into()),
            ("DCGM_FE_GPU_I", GPU_INSTANCE.into()),
            ("DCGM_GROUP_EMPTY", EMPTY_GROUP.into()),
            ("DCGM_OPERATION_MODE_AUTO", AUTO_MODE.into()),
            ("DCGM_FV_FLAG_LIVE_DATA", LIVE_DATA.into()),
            ("DCGM_ST_VER_MISMATCH", VERSION_MISMATCH.into()),
            ("DCGM_ST_CONNECTION_NOT_VALID", CONNECTION_NOT_VALID.into()),
            ("DCGM_ST_NVML_NOT_LOADED", NVML_NOT_LOADED.into()),
            ("DCGM_INT32_BLANK", INT32_BLANK),
            ("DCGM_INT64_BLANK", INT64_BLANK),
            ("DCGM_FP64_BLANK", FP64_BLANK as i64),
        ] {
            assert_eq!(ours, header::<i64>(name), "{name}");
        }
    }

    fn decoded(kind: u8, bytes: &[u8]) -> Value {
        decode(
            0,
            kind.into(),
            &std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)),
        )
    }

    #[test]
    fn every_blank_is_dropped_and_large_totals_are_not() {
        for code in 0..16 {
            assert_eq!(
                decoded(b'i', &(INT32_BLANK + code).to_ne_bytes()),
                Value::Blank
            );
            assert_eq!(
                decoded(b'i', &(INT64_BLANK + code).to_ne_bytes()),
                Value::Blank
            );
            assert_eq!(
                decoded(b'd', &(FP64_BLANK + code as f64).to_ne_bytes()),
                Value::Blank
            );
        }
        assert_eq!(decoded(b's', b"<<<NOT_SUPPORTED>>>"), Value::Blank);
        assert_eq!(
            decoded(b'i', &9_000_000_000_i64.to_ne_bytes()),
            Value::Number(9e9)
        );
    }

    #[test]
    fn what_cannot_be_decoded_is_malformed() {
        assert_eq!(decoded(b's', &[b'x'; 4096]), Value::Malformed);
        assert_eq!(decoded(b's', b"\xff"), Value::Malformed);
        assert_eq!(decoded(b'?', b""), Value::Malformed);
        assert_eq!(instance_sms(&[0xff; 4096], 1), None);
    }
}
