//! What PM sampling reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each is a mean over elapsed cycles and over SMs or slices.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    /// Warps per SM.
    ResidentWarps,
    /// Warps per SM.
    LongScoreboardWarps,
    /// Warps per SM.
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
    /// The largest value that a real GPU can give.
    pub fn max_value(self) -> f64 {
        if self < Self::SmActive { 64.0 } else { 1.0 }
    }
}

/// Means over one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterWindow {
    pub uuid: String,
    /// The time that the samples cover.
    pub seconds: f64,
    /// From enabling the counters to letting them go.
    pub held_seconds: f64,
    pub values: BTreeMap<Counter, f64>,
}

/// Consecutive samples, a few microseconds each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterTimeline {
    /// Nanoseconds since the Unix epoch.
    pub start_ns: u64,
    /// The end of each sample, since the start. Each begins where the one before ends.
    pub ends_ns: Vec<u64>,
    /// One value per sample.
    pub values: BTreeMap<Counter, Vec<f32>>,
}
