//! This module defines DCGM's field ids, and their units.

use crate::sample::Field::{self, *};
use crate::source::device::Unit::{self, *};

pub const DRIVER_VERSION: u16 = 1;
pub const NAME: u16 = 50;
pub const INDEX: u16 = 52;
pub const UUID: u16 = 54;
pub const MINOR: u16 = 55;
pub const PCI_BUS_ID: u16 = 57;
pub const CAPABILITY: u16 = 63;
pub const MIG_ATTRIBUTES: u16 = 75;
pub const XID: u16 = 230;

pub type Table = &'static [(u16, Field, Unit)];

pub const BOARD: Table = &[
    (100, SmClock, Mega),
    (101, MemoryClock, Mega),
    (113, MaxSmClock, Mega),
    (140, MemoryTemperature, Base),
    (150, Temperature, Base),
    (155, Power, Base),
    (156, Energy, Milli),
    (164, PowerLimit, Base),
    (202, PcieReplays, Base),
    (203, Utilization, Percent),
    (204, MemoryUtilization, Percent),
    (206, EncoderUtilization, Percent),
    (207, DecoderUtilization, Percent),
    (240, ThrottlePowerCap, Nano),
    (242, ThrottleSyncBoost, Nano),
    (310, EccCorrected, Base),
    (311, EccUncorrected, Base),
    (393, RemappedUncorrectable, Base),
    (394, RemappedCorrectable, Base),
    (395, RemapFailed, Base),
    (396, RemapPending, Base),
];

/// Older engines do not know these, and refuse a whole group for one.
pub const SLOWDOWNS: Table = &[
    (1422, ThrottleSoftwareThermal, Nano),
    (1423, ThrottleHardwareThermal, Nano),
    (1424, ThrottleHardwarePowerBrake, Nano),
];

pub const MEMORY: Table = &[
    (250, MemoryTotal, Mebi),
    (251, MemoryFree, Mebi),
    (252, MemoryUsed, Mebi),
    (253, MemoryReserved, Mebi),
];

pub const ACTIVITY: Table = &[
    (1001, EngineActive, Base),
    (1002, SmActive, Base),
    (1003, SmOccupancy, Base),
    (1004, TensorActive, Base),
    (1005, DramActive, Base),
];

pub const LINKS: Table = &[
    (1009, PcieTransmit, Base),
    (1010, PcieReceive, Base),
    (1011, NvlinkTransmit, Base),
    (1012, NvlinkReceive, Base),
];

pub fn ids(tables: &[Table]) -> Vec<u16> {
    tables
        .iter()
        .copied()
        .flatten()
        .map(|&(id, ..)| id)
        .collect()
}

pub fn meaning(id: u16) -> Option<(Field, Unit)> {
    let mut all = [BOARD, SLOWDOWNS, MEMORY, ACTIVITY, LINKS]
        .into_iter()
        .flatten();
    all.find(|entry| entry.0 == id)
        .map(|&(_, field, unit)| (field, unit))
}
