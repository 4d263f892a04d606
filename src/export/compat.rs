//! This module serves dcgm-exporter's default series up to 4.8, under its names, units and labels.

use super::metrics::{Families, Kind, Labels};
use crate::sample::Field::{self, *};
use crate::snapshot::{Device, Snapshot};

/// A unit is dcgm-exporter's, and rounds as it does.
#[derive(Clone, Copy)]
enum Unit {
    Base,
    Percent,
    Megahertz,
    Mebibytes,
    Millijoules,
    /// DCGM divides KiB/s by 1,000.
    NvlinkRate,
}

impl Unit {
    fn of(self, base: f64) -> f64 {
        match self {
            Self::Base => base,
            Self::Percent => (base * 100.0).round(),
            Self::Megahertz => (base / 1e6).round(),
            Self::Mebibytes => (base / 1_048_576.0).floor(),
            Self::Millijoules => (base * 1e3).round(),
            Self::NvlinkRate => (base / 1_024_000.0).floor(),
        }
    }
}

/// Each series is the sum of its fields.
#[rustfmt::skip]
const SERIES: &[(&str, Kind, &[Field], Unit, &str)] = {
    use Kind::{Counter, Gauge};
    use Unit::*;
    &[
        ("DCGM_FI_DEV_SM_CLOCK", Gauge, &[SmClock], Megahertz, "the SM clock, in MHz"),
        ("DCGM_FI_DEV_MEM_CLOCK", Gauge, &[MemoryClock], Megahertz, "the memory clock, in MHz"),
        ("DCGM_FI_DEV_MEMORY_TEMP", Gauge, &[MemoryTemperature], Base, "the memory's temperature, in Celsius"),
        ("DCGM_FI_DEV_GPU_TEMP", Gauge, &[Temperature], Base, "the GPU's temperature, in Celsius"),
        ("DCGM_FI_DEV_POWER_USAGE", Gauge, &[Power], Base, "power draw, in watts"),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", Counter, &[Energy], Millijoules, "energy used, in mJ"),
        ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", Counter, &[PcieReplays], Base, "PCIe packets sent again"),
        ("DCGM_FI_DEV_GPU_UTIL", Gauge, &[Utilization], Percent, "time with a kernel running, in percent"),
        ("DCGM_FI_DEV_MEM_COPY_UTIL", Gauge, &[MemoryUtilization], Percent, "time with memory in use, in percent"),
        ("DCGM_FI_DEV_ENC_UTIL", Gauge, &[EncoderUtilization], Percent, "video encoder use, in percent"),
        ("DCGM_FI_DEV_DEC_UTIL", Gauge, &[DecoderUtilization], Percent, "video decoder use, in percent"),
        ("DCGM_FI_DEV_FB_FREE", Gauge, &[MemoryFree], Mebibytes, "memory free, in MiB"),
        ("DCGM_FI_DEV_FB_USED", Gauge, &[MemoryUsed], Mebibytes, "memory allocated, in MiB"),
        ("DCGM_FI_DEV_FB_RESERVED", Gauge, &[MemoryReserved], Mebibytes, "memory that the driver keeps, in MiB"),
        ("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", Counter, &[NvlinkTransmit, NvlinkReceive], NvlinkRate,
            "NVLink traffic both ways, in 1,000 KiB/s; a rate, though typed as a counter"),
        ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", Counter, &[RemappedUncorrectable], Base,
            "memory rows remapped after uncorrectable errors"),
        ("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", Counter, &[RemappedCorrectable], Base,
            "memory rows remapped after correctable errors"),
        ("DCGM_FI_DEV_ROW_REMAP_FAILURE", Gauge, &[RemapFailed], Base, "1 when a row remap has failed"),
        ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", Gauge, &[EngineActive], Base, "the share of time with work on the GPU"),
        ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", Gauge, &[TensorActive], Base, "the tensor pipes' share of busy cycles"),
        ("DCGM_FI_PROF_DRAM_ACTIVE", Gauge, &[DramActive], Base, "DRAM traffic against its peak"),
        ("DCGM_FI_PROF_PCIE_TX_BYTES", Gauge, &[PcieTransmit], Base, "PCIe bytes sent per second"),
        ("DCGM_FI_PROF_PCIE_RX_BYTES", Gauge, &[PcieReceive], Base, "PCIe bytes received per second"),
    ]
};

pub fn text(snapshot: &Snapshot, hostname: &str) -> String {
    let mut out = Families::default();
    for device in &snapshot.gpus {
        let labels = labels(device, hostname);
        for &(name, kind, fields, unit, help) in SERIES {
            let sum: Option<f64> = fields.iter().map(|field| device.fields.get(field)).sum();
            out.add(
                kind,
                name,
                format_args!("Measured: {help}."),
                &labels,
                sum.map(|sum| unit.of(sum)),
            );
        }
        if let Some(code) = last_xid(device) {
            let labels = labels
                .with("err_code", code)
                .with("err_msg", xid_name(code));
            out.gauge(
                "DCGM_FI_DEV_XID_ERRORS",
                "Measured: the last XID, or 0 for none.",
                &labels,
                code as f64,
            );
        }
    }
    out.into_text()
}

fn labels(device: &Device, hostname: &str) -> Labels {
    let gpu = &device.gpu;
    let instance = device.instance.as_ref();
    // Naming one of several pods would charge it with the others' work, and naming each would repeat it.
    let holder = device.holders.first().filter(|_| device.holders.len() == 1);
    Labels::default()
        .with("gpu", gpu.index)
        .with("UUID", &gpu.uuid)
        .with_known("pci_bus_id", gpu.pci_bus_id.as_ref())
        .with("device", format_args!("nvidia{}", gpu.index))
        .with_known("modelName", gpu.name.as_ref())
        .with_known(
            "GPU_I_PROFILE",
            instance.and_then(|instance| instance.profile.as_ref()),
        )
        .with_known("GPU_I_ID", instance.map(|instance| instance.id))
        // dcgm-exporter 4.8.3 renamed this label.
        .with("Hostname", hostname)
        .with("hostname", hostname)
        .with_known("DCGM_FI_DRIVER_VERSION", gpu.driver_version.as_ref())
        .with_known(
            "container",
            holder.and_then(|holder| holder.containers.iter().min()),
        )
        .with_known("namespace", holder.map(|holder| &holder.pod.namespace))
        .with_known("pod", holder.map(|holder| &holder.pod.name))
}

/// An XID stays when its GPU goes down. "None" is said only of a GPU that is being read.
fn last_xid(device: &Device) -> Option<u64> {
    let last = device
        .xids
        .iter()
        .max_by(|a, b| a.1.last_unix_seconds.total_cmp(&b.1.last_unix_seconds));
    last.map(|(&code, _)| code)
        .or((device.up && device.instance.is_none()).then_some(0))
}

/// Returns dcgm-exporter's `err_msg` values for the XIDs that data-center GPUs commonly raise.
pub(super) fn xid_name(code: u64) -> &'static str {
    match code {
        0 => "No Error",
        13 => "Graphics Engine Exception",
        31 => "GPU memory page fault",
        43 => "GPU stopped processing",
        45 => {
            "Preemptive cleanup, due to previous errors -- Most likely to see when running multiple cuda"
        }
        48 => "Double Bit ECC Error",
        62 => "Internal micro-controller halt",
        63 => "ECC page retirement or row remapping recording event",
        64 => "ECC page retirement or row remapper recording failure",
        68 => "NVDEC0 Exception",
        74 => "NVLINK Error",
        79 => "GPU has fallen off the bus",
        92 => "High single-bit ECC error rate",
        94 => "Contained ECC error",
        95 => "Uncontained ECC error",
        109 => "Context Switch Timeout Error",
        119 => "GSP RPC Timeout",
        120 => "GSP Error",
        140 => "Unrecovered ECC Error",
        143 => "GPU Initialization Failure",
        _ => "Unknown Error",
    }
}
