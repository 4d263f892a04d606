//! This module reads a kernel's launch geometry and its device, which is all that our views take
//! from a report.

use hopper_protocol::{DeviceLimits, Kernel};

use super::Error;
use super::record::Quantity::{Bytes, Count};
use super::record::{Names, Record};

pub const ID: Names = &["ID"];
pub const PROCESS: Names = &["Process ID"];
pub const DEVICE: Names = &["Device"];
const NAME: Names = &["Kernel Name"];
const GRID: Names = &["Grid Size", "launch__grid_size"];
const BLOCK: Names = &["Block Size", "launch__block_size"];
const REGISTERS: Names = &["launch__registers_per_thread", "Registers Per Thread"];
const STATIC_SHARED: Names = &[
    "launch__shared_mem_per_block_static",
    "Static Shared Memory Per Block",
];
const DYNAMIC_SHARED: Names = &[
    "launch__shared_mem_per_block_dynamic",
    "Dynamic Shared Memory Per Block",
];
const RESERVED_SHARED: Names = &[
    "launch__shared_mem_per_block_driver",
    "Driver Shared Memory Per Block",
];
const CARVE_OUT: Names = &[
    "launch__shared_mem_config_size",
    "Shared Memory Configuration Size",
];
const BARRIERS: Names = &["launch__barrier_count"];
const SMS: Names = &[
    "launch__sm_count",
    "# SMs",
    "device__attribute_multiprocessor_count",
];
const CAPABILITY: Names = &["CC"];
const MAJOR: Names = &["device__attribute_compute_capability_major"];
const MINOR: Names = &["device__attribute_compute_capability_minor"];
const L2: Names = &["device__attribute_l2_cache_size"];
const THREADS_PER_SM: Names = &["device__attribute_max_threads_per_multiprocessor"];
const BLOCKS_PER_SM: Names = &["device__attribute_max_blocks_per_multiprocessor"];
const REGISTERS_PER_SM: Names = &["device__attribute_max_registers_per_multiprocessor"];
const SHARED_PER_SM: Names = &["device__attribute_max_shared_memory_per_multiprocessor"];

#[rustfmt::skip]
pub const NAMES: &[Names] = &[
    ID, PROCESS, DEVICE, NAME, GRID, BLOCK, REGISTERS, STATIC_SHARED, DYNAMIC_SHARED, RESERVED_SHARED, CARVE_OUT,
    BARRIERS, SMS, CAPABILITY, MAJOR, MINOR, L2, THREADS_PER_SM, BLOCKS_PER_SM, REGISTERS_PER_SM, SHARED_PER_SM,
];

pub fn kernel(record: &Record) -> Result<Kernel, Error> {
    let name = record.text(NAME).ok_or(record.missing(NAME))?.to_owned();
    let shared = record
        .required(STATIC_SHARED, Bytes)?
        .saturating_add(record.required(DYNAMIC_SHARED, Bytes)?);
    Ok(Kernel {
        name,
        grid: dimensions(record, GRID)?,
        block: dimensions(record, BLOCK)?,
        registers: record.required(REGISTERS, Count)?,
        shared_bytes: shared,
        shared_config_bytes: record.whole(CARVE_OUT, Bytes)?,
        ..Kernel::default()
    })
}

pub fn barriers(record: &Record) -> Result<Option<u32>, Error> {
    record.whole(BARRIERS, Count)
}

/// Reads `(4, 24, 1)`, or in older exports the product.
fn dimensions(record: &Record, names: Names) -> Result<[u32; 3], Error> {
    let Some(list) = record
        .text(names)
        .and_then(|text| text.strip_prefix('(')?.strip_suffix(')'))
    else {
        return Ok([record.required(names, Count)?, 1, 1]);
    };
    let sizes: Option<Vec<u32>> = list
        .split([',', ';'])
        .map(|size| size.trim().parse().ok())
        .collect();
    sizes
        .and_then(|sizes| sizes.try_into().ok())
        .ok_or_else(|| record.invalid(names, "three sizes"))
}

/// The details page has no device attributes. There the limits are those of the compute capability,
/// and the size of L2 is unknown.
pub fn device(record: &Record) -> Result<DeviceLimits, Error> {
    let compute_capability = capability(record)?;
    let known = limits_of(compute_capability);
    let limit = |names, index: usize| {
        record
            .whole(names, Count)?
            .or(known.map(|limits| limits[index]))
            .ok_or(record.missing(names))
    };
    let reserved = if compute_capability[0] >= 8 { 1024 } else { 0 };
    Ok(DeviceLimits {
        compute_capability,
        sms: record.required(SMS, Count)?,
        l2_bytes: record.whole(L2, Bytes)?.unwrap_or(0).into(),
        threads_per_sm: limit(THREADS_PER_SM, 0)?,
        blocks_per_sm: limit(BLOCKS_PER_SM, 1)?,
        registers_per_sm: limit(REGISTERS_PER_SM, 2)?,
        shared_bytes_per_sm: limit(SHARED_PER_SM, 3)?,
        reserved_shared_bytes_per_block: record.whole(RESERVED_SHARED, Bytes)?.unwrap_or(reserved),
    })
}

fn capability(record: &Record) -> Result<[u32; 2], Error> {
    if let Some(pair) = record.whole(MAJOR, Count)?.zip(record.whole(MINOR, Count)?) {
        return Ok(pair.into());
    }
    let text = record.text(CAPABILITY).ok_or(record.missing(CAPABILITY))?;
    // A spreadsheet saves 9.0 as 9, or as 9,00.
    let (major, minor) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let pair = major
        .parse()
        .ok()
        .zip(minor.chars().next().and_then(|digit| digit.to_digit(10)));
    pair.map(Into::into)
        .ok_or_else(|| record.invalid(CAPABILITY, "a compute capability"))
}

/// Returns threads, blocks, registers and bytes of shared memory per SM.
fn limits_of(compute_capability: [u32; 2]) -> Option<[u32; 4]> {
    let (threads, blocks, shared_kib) = match compute_capability {
        [7, 0] => (2048, 32, 96),
        [7, 5] => (1024, 16, 64),
        [8, 0] => (2048, 32, 164),
        [8, 6] => (1536, 16, 100),
        [8, 9] | [12, 0] => (1536, 24, 100),
        [9, 0] | [10, 0] => (2048, 32, 228),
        _ => return None,
    };
    Some([threads, blocks, 65_536, shared_kib * 1024])
}
