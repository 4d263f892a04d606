//! This module defines what PM sampling reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each is a mean over elapsed cycles and over SMs or slices.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    /// This counts warps per SM.
    ResidentWarps,
    /// This counts warps per SM.
    LongScoreboardWarps,
    /// This counts warps per SM.
    ShortScoreboardWarps,
    /// This and all below are ratios.
    SmActive,
    SmThroughput,
    TensorActive,
    DramThroughput,
    L2Throughput,
    L2Hit,
    RegistersAllocated,
    SharedAllocated,
}

impl Counter {
    /// Returns the largest value that a real GPU can give.
    pub fn max_value(self) -> f64 {
        if self < Self::SmActive { 64.0 } else { 1.0 }
    }
}

/// This struct holds means over one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterWindow {
    pub uuid: String,
    /// This is the time that the samples cover.
    pub seconds: f64,
    /// This is the time from enabling the counters to letting them go.
    pub held_seconds: f64,
    pub values: BTreeMap<Counter, f64>,
}

/// This struct holds consecutive samples, a few microseconds each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterTimeline {
    /// The start is in nanoseconds since the Unix epoch.
    pub start_ns: u64,
    /// This holds the end of each sample, since the start. Each begins where the one before ends.
    pub ends_ns: Vec<u64>,
    /// This holds one value per sample.
    pub values: BTreeMap<Counter, Vec<f32>>,
}
