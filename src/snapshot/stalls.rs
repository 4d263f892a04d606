//! Every step's duration, the slow steps with their causes, and the step that does not end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kernel::Phase;

/// The upper bounds of the histogram's buckets, in seconds. A last bucket takes the rest.
pub const STEP_BUCKETS: [f64; 22] = [
    0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3,
    0.5, 0.7, 1.0, 2.0, 5.0, 10.0, 30.0,
];

/// What is known of the steps that engines told on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stalls {
    /// Since the daemon's start.
    pub totals: StepTotals,
    pub durations: BTreeMap<Phase, Durations>,
    /// Over the device's span.
    pub recent: StepTotals,
    /// The last minute, oldest first. Only the page shows it.
    #[serde(skip)]
    pub chart: Vec<Column>,
}

impl Stalls {
    /// Returns the share of the recent time by which slow steps outlasted the usual.
    pub fn share(&self) -> Option<f64> {
        let (lost, seconds) = (self.recent.lost_seconds(), self.recent.seconds);
        (seconds > 0.0).then(|| (lost / seconds).min(1.0) + 0.0)
    }

    /// Returns the cause that has recently cost the most time, with its share of the time lost.
    pub fn main_cause(&self) -> Option<(SlowCause, f64)> {
        let causes = self.recent.slow.iter();
        let (&cause, lost) = causes.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
        (lost.seconds > 0.0).then(|| (cause, lost.seconds / self.recent.lost_seconds()))
    }

    /// Returns the share of the decoding requests' recent time that went to steps with prompts.
    pub fn prompt_share(&self) -> Option<f64> {
        let decoding = &self.recent.decoding_seconds;
        let all: f64 = decoding.values().sum();
        (all > 0.0).then(|| decoding.get(&Phase::Prefill).unwrap_or(&0.0) / all)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepTotals {
    /// The time that these stand for, added up over the processes.
    pub seconds: f64,
    pub steps: u64,
    pub slow: BTreeMap<SlowCause, Lost>,
    /// The time of each step, times the requests that decode in it. Stalls are left out.
    pub decoding_seconds: BTreeMap<Phase, f64>,
}

impl StepTotals {
    fn lost_seconds(&self) -> f64 {
        self.slow.values().map(|lost| lost.seconds).sum()
    }

    pub fn merge(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.steps += other.steps;
        for (&cause, lost) in &other.slow {
            let sum = self.slow.entry(cause).or_default();
            sum.steps += lost.steps;
            sum.seconds += lost.seconds;
        }
        for (&phase, seconds) in &other.decoding_seconds {
            *self.decoding_seconds.entry(phase).or_default() += seconds;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lost {
    pub steps: u64,
    /// Their time above the usual.
    pub seconds: f64,
}

/// A histogram of steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    /// The steps in each of [`STEP_BUCKETS`] alone, and then the longer ones.
    pub counts: [u64; STEP_BUCKETS.len() + 1],
    pub seconds: f64,
}

impl Durations {
    pub fn add(&mut self, seconds: f64) {
        self.counts[STEP_BUCKETS.partition_point(|&bound| bound < seconds)] += 1;
        self.seconds += seconds;
    }
}

/// The longest step that ended in one stretch of the chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    /// How many stretches have passed since.
    pub age: u32,
    pub seconds: f64,
    pub phase: Phase,
    /// It is present for a slow step.
    pub cause: Option<SlowCause>,
}

impl Column {
    pub const SECONDS: f64 = 0.5;
    pub const COUNT: u32 = 120;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowStep {
    /// Its start, in seconds since the Unix epoch.
    pub at: f64,
    pub seconds: f64,
    pub usual_seconds: f64,
    pub phase: Phase,
    pub rows: u64,
    /// It is absent where the engine has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    pub cause: SlowCause,
    /// The kernel, the rank or the functions behind the cause.
    pub detail: Option<String>,
}

impl SlowStep {
    pub fn lost_seconds(&self) -> f64 {
        self.seconds - self.usual_seconds
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SlowCause {
    Compile,
    Gc,
    CpuWait,
    Allocation,
    OtherRank,
    Clocks,
    Probe,
    Host,
    Unknown,
}

impl SlowCause {
    pub fn title(self) -> &'static str {
        match self {
            Self::Compile => "Compiling or loading a kernel",
            Self::Gc => "Python's collector",
            Self::CpuWait => "Waiting for a CPU",
            Self::Allocation => "Allocating memory",
            Self::OtherRank => "Waiting for another rank",
            Self::Clocks => "Lowered clocks",
            Self::Probe => "The probe's timing",
            Self::Host => "Other work on the host",
            Self::Unknown => "Unknown",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Compile => {
                "Warm the server up with requests like the real ones before it takes traffic, and keep its kernel caches on a volume."
            }
            Self::Gc => "Call gc.freeze() after start-up, or raise the collector's thresholds.",
            Self::CpuWait => "Give the engine CPUs of its own, and raise or remove its CPU limit.",
            Self::Allocation => {
                "Leave the engine more free GPU memory, so that its allocator keeps what it has."
            }
            Self::OtherRank => "Look at the slow steps of the rank that is named.",
            Self::Clocks => "Check the GPU's cooling and its power limit.",
            Self::Probe => "Raise probe.period, or set probe.timing = false.",
            Self::Host => "Look at the functions that the slow steps name.",
            Self::Unknown => "Look at the timeline: hopper-exporter trace --output trace.json.",
        }
    }
}

/// A step that does not end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub seconds: f64,
    pub waits_for: WaitsFor,
    /// The rank that has not come as far as the others.
    pub rank_behind: Option<u32>,
    pub last_launch: Option<String>,
    /// Where the engine's thread is, innermost first.
    pub functions: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitsFor {
    Gpu,
    Host,
    OtherRank,
    Unknown,
}
