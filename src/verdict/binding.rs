//! These rules say what sets the pace. `docs/views.md` lists them in the same order.

use super::facts::Facts;
use crate::snapshot::State;

/// This threshold leaves room for an engine's health checks.
const IDLE: f64 = 0.02;
/// This is the share of time from which gaps or collectives are the first thing to fix.
pub const DOMINANT: f64 = 0.3;
/// This is the share of its peak, while kernels run, from which DRAM or the tensor cores count as
/// loaded.
const LOADED: f64 = 0.25;
/// This is the share of SMs, while kernels run, below which the kernels are too small for the GPU.
const SPARSE: f64 = 0.35;
const MOSTLY: f64 = 0.5;
/// This is the share of time from which a throttle reason counts.
pub const THROTTLING: f64 = 0.1;
const SLOWED_CLOCK: f64 = 0.9;
/// Dense GEMMs reach the stock power limit in healthy use, and lose far less clock than this.
const CAPPED_CLOCK: f64 = 0.55;
const NVLINK_IN_USE: f64 = 1e9;

/// A binding is finer than a [`State`], because the words and remedies
/// differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    Nothing,
    Slowdown,
    PowerLimit,
    Gaps,
    Collectives,
    /// Collectives are inferred from NVLink traffic, with no probe.
    LikelyCollectives,
    Launches,
    Bandwidth,
    Latency,
    TensorCores,
    OtherPipes,
}

impl Binding {
    pub fn state(self) -> State {
        match self {
            Self::Nothing => State::Idle,
            Self::Slowdown | Self::PowerLimit => State::Throttled,
            Self::Gaps | Self::Launches => State::HostBound,
            Self::Collectives | Self::LikelyCollectives => State::WaitingOnCollectives,
            Self::Bandwidth | Self::Latency => State::MemoryBound,
            Self::TensorCores | Self::OtherPipes => State::ComputeBound,
        }
    }
}

pub fn find(facts: &Facts) -> Option<Binding> {
    if is_idle(facts)? {
        return Some(Binding::Nothing);
    }
    throttle(facts)
        .or_else(|| waiting(facts))
        .or_else(|| ceiling(facts))
}

/// The driver's readings are newer than a trace window, so any sign of work in them counts.
fn is_idle(facts: &Facts) -> Option<bool> {
    let activity = [facts.utilization, facts.sm_active, facts.busy]
        .into_iter()
        .flatten()
        .reduce(f64::max)?;
    Some(activity < IDLE)
}

fn throttle(facts: &Facts) -> Option<Binding> {
    let holds = |share: Option<f64>| share.is_some_and(|share| share >= THROTTLING);
    if holds(facts.slowed) && facts.clock.is_none_or(|clock| clock < SLOWED_CLOCK) {
        return Some(Binding::Slowdown);
    }
    (holds(facts.power_capped) && facts.clock? < CAPPED_CLOCK).then_some(Binding::PowerLimit)
}

fn waiting(facts: &Facts) -> Option<Binding> {
    let gap = facts.gap()?;
    let collectives = facts.collectives.unwrap_or(0.0);
    let larger = if collectives > gap {
        Binding::Collectives
    } else {
        Binding::Gaps
    };
    (gap.max(collectives) >= DOMINANT).then_some(larger)
}

pub fn nearer_peak(facts: &Facts) -> Option<Binding> {
    Some(if facts.dram? >= facts.tensor? {
        Binding::Bandwidth
    } else {
        Binding::TensorCores
    })
}

fn ceiling(facts: &Facts) -> Option<Binding> {
    let tensor = facts.tensor?;
    let dram = facts.dram?;
    let busy = facts.busy.unwrap_or(1.0);
    if tensor.max(dram) >= LOADED * busy {
        return nearer_peak(facts);
    }
    if facts.sm_active? < SPARSE * busy {
        let linked = facts
            .nvlink_bytes_per_second
            .is_some_and(|rate| rate >= NVLINK_IN_USE);
        let unseen = linked && facts.collectives.is_none();
        return Some(if unseen {
            Binding::LikelyCollectives
        } else {
            Binding::Launches
        });
    }
    if facts
        .sm_throughput
        .is_some_and(|throughput| throughput >= MOSTLY * busy)
    {
        return Some(Binding::OtherPipes);
    }
    (facts.long_scoreboard? >= MOSTLY).then_some(Binding::Latency)
}
