//! This module says what each field of an entity holds, in DCGM's types and units.

use standin_nvml::Quantity::{self, *};
use standin_nvml::{Answer, Gpu};

use crate::header;

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone)]
pub enum Value {
    Integer(i64),
    Double(f64),
    Text(String),
    Blob(Vec<u8>),
}

/// A part is a GPU, a GPU instance of it, or the compute instance at a place in that.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub gpu: &'a Gpu,
    pub instance: Option<u32>,
    pub compute: Option<usize>,
}

/// This holds the field, what it measures, the factor from NVML's unit, and whether it is a double.
const MEASURED: [(&str, Quantity, f64, bool); 36] = [
    ("DCGM_FI_DEV_GPU_UTIL", UtilizationPercent, 1.0, false),
    (
        "DCGM_FI_DEV_MEM_COPY_UTIL",
        MemoryUtilizationPercent,
        1.0,
        false,
    ),
    ("DCGM_FI_DEV_ENC_UTIL", EncoderPercent, 1.0, false),
    ("DCGM_FI_DEV_DEC_UTIL", DecoderPercent, 1.0, false),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", EnginePercent, 0.01, true),
    ("DCGM_FI_PROF_SM_ACTIVE", SmPercent, 0.01, true),
    ("DCGM_FI_PROF_SM_OCCUPANCY", OccupancyPercent, 0.01, true),
    ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", TensorPercent, 0.01, true),
    ("DCGM_FI_PROF_DRAM_ACTIVE", DramPercent, 0.01, true),
    ("DCGM_FI_PROF_PCIE_TX_BYTES", PcieTransmitMib, MIB, false),
    ("DCGM_FI_PROF_PCIE_RX_BYTES", PcieReceiveMib, MIB, false),
    (
        "DCGM_FI_PROF_NVLINK_TX_BYTES",
        NvlinkTransmitMib,
        MIB,
        false,
    ),
    ("DCGM_FI_PROF_NVLINK_RX_BYTES", NvlinkReceiveMib, MIB, false),
    ("DCGM_FI_DEV_FB_USED", UsedBytes, 1.0 / MIB, false),
    ("DCGM_FI_DEV_FB_RESERVED", ReservedBytes, 1.0 / MIB, false),
    ("DCGM_FI_DEV_FB_TOTAL", TotalBytes, 1.0 / MIB, false),
    ("DCGM_FI_DEV_SM_CLOCK", SmMegahertz, 1.0, false),
    ("DCGM_FI_DEV_MAX_SM_CLOCK", MaxSmMegahertz, 1.0, false),
    ("DCGM_FI_DEV_MEM_CLOCK", MemoryMegahertz, 1.0, false),
    ("DCGM_FI_DEV_POWER_USAGE", Milliwatts, 0.001, true),
    (
        "DCGM_FI_DEV_ENFORCED_POWER_LIMIT",
        LimitMilliwatts,
        0.001,
        true,
    ),
    ("DCGM_FI_DEV_GPU_TEMP", Celsius, 1.0, false),
    ("DCGM_FI_DEV_MEMORY_TEMP", MemoryCelsius, 1.0, false),
    ("DCGM_FI_DEV_ROW_REMAP_PENDING", RemapPending, 1.0, false),
    ("DCGM_FI_DEV_ROW_REMAP_FAILURE", RemapFailed, 1.0, false),
    (
        "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION",
        Millijoules,
        1.0,
        false,
    ),
    ("DCGM_FI_DEV_POWER_VIOLATION", PowerCapNanos, 1.0, false),
    (
        "DCGM_FI_DEV_SYNC_BOOST_VIOLATION",
        SyncBoostNanos,
        1.0,
        false,
    ),
    (
        "DCGM_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_NS",
        SoftwareThermalNanos,
        1.0,
        false,
    ),
    (
        "DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS",
        HardwareThermalNanos,
        1.0,
        false,
    ),
    (
        "DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS",
        PowerBrakeNanos,
        1.0,
        false,
    ),
    ("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", EccCorrected, 1.0, false),
    ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", EccUncorrected, 1.0, false),
    (
        "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS",
        RemappedCorrectable,
        1.0,
        false,
    ),
    (
        "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS",
        RemappedUncorrectable,
        1.0,
        false,
    ),
    ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", PcieReplays, 1.0, false),
];

fn row(field: u16) -> Option<(&'static str, Quantity, f64, bool)> {
    static IDS: std::sync::LazyLock<[u16; 36]> =
        std::sync::LazyLock::new(|| MEASURED.map(|row| header(row.0)));
    IDS.iter()
        .position(|&id| id == field)
        .map(|at| MEASURED[at])
}

pub fn quantity(field: u16) -> Option<Quantity> {
    row(field).map(|row| row.1)
}

pub fn is(field: u16, name: &str) -> bool {
    field == header::<u16>(name)
}

pub fn blank(field: u16) -> Value {
    match row(field) {
        Some((.., true)) => Value::Double(header::<i64>("DCGM_FP64_BLANK") as f64),
        Some(_) => Value::Integer(header("DCGM_INT64_BLANK")),
        None => Value::Text("<<<NULL>>>".into()),
    }
}

impl Part<'_> {
    /// `None` is a blank.
    pub fn measure(&self, field: u16, gpm_factor: f64) -> Option<Value> {
        let raw = |quantity| match self.gpu.answer(self.instance, quantity)? {
            Answer::Value(value) => Some(value),
            Answer::Nan => Some(f64::NAN),
            Answer::Sentinel | Answer::Fails => None,
        };
        if is(field, "DCGM_FI_DEV_FB_FREE") {
            return Some(Value::Integer(
                ((raw(TotalBytes)? - raw(ReservedBytes)? - raw(UsedBytes)?) / MIB) as i64,
            ));
        }
        let (_, quantity, factor, double) = row(field)?;
        let value = raw(quantity)? * factor * if quantity.is_gpm() { gpm_factor } else { 1.0 };
        Some(if double {
            Value::Double(value)
        } else {
            Value::Integer(value as i64)
        })
    }

    pub fn identify(&self, field: u16) -> Option<Value> {
        let gpu = self.gpu;
        let text = |text: &String| Some(Value::Text(text.clone()));
        match (self.instance.and_then(|id| gpu.instance(id)), self.compute) {
            (Some(instance), None) if is(field, "DCGM_FI_DEV_NAME") => text(&instance.profile),
            (Some(instance), Some(place)) if is(field, "DCGM_FI_DEV_UUID") => {
                text(&instance.uuids[place])
            }
            (Some(_), _) => None,
            _ if is(field, "DCGM_FI_DEV_UUID") => text(&gpu.uuid),
            _ if is(field, "DCGM_FI_DEV_NAME") => text(&gpu.name),
            _ if is(field, "DCGM_FI_DEV_PCI_BUSID") => text(&gpu.pci_bus_id()),
            _ if is(field, "DCGM_FI_DEV_NVML_INDEX") || is(field, "DCGM_FI_DEV_MINOR_NUMBER") => {
                Some(Value::Integer(gpu.minor.into()))
            }
            _ if is(field, "DCGM_FI_DEV_CUDA_COMPUTE_CAPABILITY") => Some(Value::Integer(
                (gpu.capability[0] << 16 | gpu.capability[1]).into(),
            )),
            _ if is(field, "DCGM_FI_DEV_MIG_ATTRIBUTES") => Some(Value::Blob(mig_attributes(gpu))),
            _ => None,
        }
    }
}

fn mig_attributes(gpu: &Gpu) -> Vec<u8> {
    let record = |members: &[(&str, u32)]| {
        let mut bytes = vec![0; header("dcgmDeviceMigAttributes_v1")];
        for (member, number) in members {
            let at: usize = header(&format!("dcgmDeviceMigAttributes_v1.{member}"));
            bytes[at..at + 4].copy_from_slice(&number.to_ne_bytes());
        }
        bytes
    };
    let mut records = Vec::new();
    for instance in gpu.instances.iter().flatten() {
        let sms = instance.sms / instance.uuids.len() as u32;
        let members = [
            ("migAttributesInfo.gpuInstanceId", instance.id),
            ("migAttributesInfo.multiprocessorCount", sms),
        ];
        records.extend(instance.uuids.iter().map(|_| record(&members)));
    }
    [
        record(&[("migDevicesCount", records.len() as u32)]),
        records.concat(),
    ]
    .concat()
}
