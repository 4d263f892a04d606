//! This module reads the report's own figures. They are shown beside ours, and never feed them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Error;
use super::record::Quantity::{Count, Percent, Plain, Seconds};
use super::record::{Names, Record};

const BLOCK_LIMITS: [Names; 5] = [
    &["launch__occupancy_limit_registers", "Block Limit Registers"],
    &[
        "launch__occupancy_limit_shared_mem",
        "Block Limit Shared Mem",
    ],
    &["launch__occupancy_limit_warps", "Block Limit Warps"],
    &["launch__occupancy_limit_blocks", "Block Limit SM"],
    &["launch__occupancy_limit_barriers", "Block Limit Barriers"],
];
const THEORETICAL: Names = &[
    "sm__maximum_warps_per_active_cycle_pct",
    "Theoretical Occupancy",
];
const ACHIEVED: Names = &[
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "Achieved Occupancy",
];
const WAVES: Names = &["launch__waves_per_multiprocessor", "Waves Per SM"];
const DURATION: Names = &[
    "gpu__time_duration.sum",
    "gpu__time_duration.avg",
    "Duration",
];
const SM: Names = &[
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "Compute (SM) Throughput",
    "SM [%]",
];
const TENSOR: Names = &[
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_elapsed",
];
const DRAM: Names = &[
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "DRAM Throughput",
    "SOL DRAM",
];
const L2_HIT: Names = &["lts__t_sector_hit_rate.pct", "L2 Hit Rate"];
const CYCLES_PER_ISSUE: Names = &["smsp__average_warp_latency_per_inst_issued.ratio"];

/// A pattern is the start and end of the names of metrics that come in sets.
type Pattern = (&'static str, &'static str);
const OPERATIONS: Pattern = ("sm__ops_path_tensor_", ".sum");
const STALL_SHARE: Pattern = ("smsp__warp_issue_stalled_", "_per_warp_active.pct");
const STALL_CYCLES: Pattern = (
    "smsp__average_warps_issue_stalled_",
    "_per_issue_active.ratio",
);

/// No real metric has a longer name, and each kernel would hold a copy of it.
const MAX_NAME_BYTES: usize = 128;

pub fn names() -> impl Iterator<Item = Names> {
    [
        THEORETICAL,
        ACHIEVED,
        WAVES,
        DURATION,
        SM,
        TENSOR,
        DRAM,
        L2_HIT,
        CYCLES_PER_ISSUE,
    ]
    .into_iter()
    .chain(BLOCK_LIMITS)
}

pub fn is_in_a_set(key: &str) -> bool {
    key.len() <= MAX_NAME_BYTES
        && [OPERATIONS, STALL_SHARE, STALL_CYCLES]
            .into_iter()
            .any(|pattern| middle(key, pattern).is_some())
}

/// Ratios run from 0 to 1. What the report lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reported {
    pub blocks_per_sm: Option<u32>,
    pub theoretical_occupancy: Option<f64>,
    pub achieved_occupancy: Option<f64>,
    pub waves: Option<f64>,
    pub tensor_operations: Option<f64>,
    /// This is 2·M·N·K over `tensor_operations`.
    pub counted_fill: Option<f64>,
    pub duration_seconds: Option<f64>,
    pub sm_throughput: Option<f64>,
    pub tensor_active: Option<f64>,
    pub dram_bandwidth: Option<f64>,
    pub l2_hit: Option<f64>,
    /// These are shares of resident warp-cycles, by reason.
    pub stalls: BTreeMap<String, f64>,
}

impl Reported {
    pub(super) fn of(record: &Record) -> Result<Self, Error> {
        let limits: Vec<_> = BLOCK_LIMITS
            .iter()
            .map(|names| record.whole(names, Count))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            // Older versions have no limit by barriers.
            blocks_per_sm: limits
                .iter()
                .flatten()
                .min()
                .copied()
                .filter(|_| !limits[..4].contains(&None)),
            theoretical_occupancy: record.number(THEORETICAL, Percent)?,
            achieved_occupancy: record.number(ACHIEVED, Percent)?,
            waves: record.number(WAVES, Plain)?,
            tensor_operations: tensor_operations(record)?,
            counted_fill: None,
            duration_seconds: record.number(DURATION, Seconds)?,
            sm_throughput: record.number(SM, Percent)?,
            tensor_active: record.number(TENSOR, Percent)?,
            dram_bandwidth: record.number(DRAM, Percent)?,
            l2_hit: record.number(L2_HIT, Percent)?,
            stalls: stalls(record)?,
        })
    }
}

fn middle(key: &str, (start, end): Pattern) -> Option<&str> {
    key.strip_prefix(start)?.strip_suffix(end)
}

fn set(
    record: &Record,
    pattern: Pattern,
    quantity: super::record::Quantity,
) -> Result<BTreeMap<String, f64>, Error> {
    let members: BTreeMap<_, _> = record
        .cells
        .keys()
        .filter_map(|key| Some((middle(key, pattern)?, key)))
        .collect();
    let mut values = BTreeMap::new();
    for (member, key) in members {
        values.extend(
            record
                .number(&[key], quantity)?
                .map(|value| (member.to_owned(), value)),
        );
    }
    Ok(values)
}

/// The counters overlap: `src_fp16` holds `src_fp16_dst_fp32`, and those by `op_` split the same
/// operations by instruction.
fn tensor_operations(record: &Record) -> Result<Option<f64>, Error> {
    let counters = set(record, OPERATIONS, Count)?;
    let is_part = |name: &str| {
        name.match_indices('_')
            .any(|(end, _)| counters.contains_key(&name[..end]))
    };
    let total = |start| {
        counters
            .iter()
            .filter(|(name, _)| name.starts_with(start) && !is_part(name))
            .map(|(_, count)| count)
            .sum::<f64>()
    };
    Ok((!counters.is_empty()).then(|| total("src_").max(total("op_")).abs()))
}

fn stalls(record: &Record) -> Result<BTreeMap<String, f64>, Error> {
    let mut shares = BTreeMap::new();
    if let Some(all) = record
        .number(CYCLES_PER_ISSUE, Plain)?
        .filter(|&cycles| cycles > 0.0)
    {
        shares.extend(
            set(record, STALL_CYCLES, Plain)?
                .into_iter()
                .map(|(reason, cycles)| (reason, cycles / all)),
        );
    }
    shares.extend(set(record, STALL_SHARE, Percent)?);
    Ok(shares)
}
