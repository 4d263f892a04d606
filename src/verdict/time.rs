//! Splits a GPU's time into decode, prefill, stalls and waiting.

use std::collections::BTreeMap;

use super::binding::Rules;
use super::facts::{Facts, TOLERANCE, ratio};
use crate::snapshot::{Device, Part, SlowCause, Stalls, StepsFrom};
use crate::step::TraceTotals;
use crate::view::{Mean, View};

/// Returns shares that add up to 1, or none where the time in steps is not known.
pub fn split(device: &Device, whole: &Facts) -> BTreeMap<Part, f64> {
    let mut parts = parts(device, whole)
        .or_else(|| by_readings(device, whole))
        .unwrap_or_default();
    parts.retain(|_, share| *share > 0.0);
    parts
}

fn parts(device: &Device, whole: &Facts) -> Option<BTreeMap<Part, f64>> {
    let trace = device.trace.as_ref()?;
    let busy = whole.busy?;
    let told = trace.waiting.value();
    let engines = told_engines(device);
    let waiting = told.map_or(0.0, |waiting| match engines {
        // Each engine's work takes the GPU from all of them.
        Some(engines) => (waiting - (1.0 - waiting) * (engines - 1.0)).max(0.0),
        // Any kernel may be of a process that does not tell when it waits.
        None => waiting.min(1.0 - busy),
    });
    // A probe sends no report while a step is held up, so the waiting may be older than the stalls.
    let stalls = stalls(device);
    let waiting = waiting.min(1.0 - stalls);
    let rest = 1.0 - waiting - stalls;
    // The driver knows for how long kernels run, and the probe how much of a step they fill. But the kernels
    // may be another process's, so the counted steps limit that.
    let by_kernels = gaps_of_steps(trace).and_then(|gaps| ratio(busy, 1.0 - gaps));
    let counted = engines.and_then(|engines| Some(engines * counted_share(device, trace)?));
    let in_steps = match told {
        Some(_) if trace.all.launches > 0 => by_kernels.unwrap_or(rest),
        Some(_) => busy,
        None => by_kernels?,
    }
    .min(counted.unwrap_or(rest))
    .min(rest);
    let mut parts = BTreeMap::from([
        (Part::WaitingForRequests, waiting),
        (Part::Stalls, stalls),
        (Part::BetweenSteps, rest - in_steps),
    ]);
    let phases = device.phases.iter();
    let phases: Vec<_> = phases
        .filter_map(|(&phase, report)| Some((phase.into(), in_steps * report.share?)))
        .collect();
    if phases.is_empty() {
        parts.insert(Part::Steps, in_steps);
    }
    parts.extend(phases);
    Some(parts)
}

/// Returns how many engines take turns on the GPU, if each process tells its steps. The ranks of one engine
/// work and wait together.
fn told_engines(device: &Device) -> Option<f64> {
    let processes = || device.engines.iter();
    let engines = processes().filter(|process| process.rank.is_none_or(|rank| rank == 0));
    processes()
        .all(|process| process.steps_from == StepsFrom::Adapter)
        .then(|| engines.count().max(1) as f64)
}

/// Returns the share of an engine's time in its steps. A few untimed ones are taken to be like the rest.
fn counted_share(device: &Device, trace: &TraceTotals) -> Option<f64> {
    let is_timed = device.phases.values().any(|phase| phase.share.is_some());
    let usual = trace.step_seconds().filter(|_| is_timed);
    let phases = trace.by_phase.values();
    let seconds = phases.map(|phase| Some(phase.steps * phase.step_seconds.value().or(usual)?));
    ratio(seconds.sum::<Option<f64>>()?, trace.waiting.denominator)
}

fn stalls(device: &Device) -> f64 {
    (device.stalls.as_ref().and_then(Stalls::share)).unwrap_or(0.0)
}

fn stalls_may_run_kernels(device: &Device) -> bool {
    use SlowCause::{Clocks, OtherRank, Unknown};
    let cause = device.stalls.as_ref().and_then(Stalls::main_cause);
    matches!(cause, Some((OtherRank | Clocks | Unknown, _)))
}

/// Returns the share of the time with kernels that the probed steps and their stalls do not explain.
pub fn of_others(device: &Device, whole: &Facts) -> Option<f64> {
    let gaps = gaps_of_steps(device.trace.as_ref()?).unwrap_or(0.0);
    let own = device.time.iter().map(|(&part, share)| match part {
        Part::Stalls if stalls_may_run_kernels(device) => *share,
        _ if part.runs_steps() => share * (1.0 - gaps),
        _ => 0.0,
    });
    Some(whole.busy? - own.sum::<f64>())
        .filter(|&others| others > TOLERANCE && !device.time.is_empty())
}

/// With no report of the steps to go by, only a reading that is idle throughout is surely no gap.
fn by_readings(device: &Device, facts: &Facts) -> Option<BTreeMap<Part, f64>> {
    let works = Rules {
        facts,
        before: None,
    }
    .is_idle()
        == Some(false);
    let span = device.span.as_ref()?;
    let idle = ratio(span.idle_seconds, span.seconds)?;
    let stalls = stalls(device);
    let idle_stalls = if stalls_may_run_kernels(device) {
        0.0
    } else {
        stalls
    };
    let between = (idle - idle_stalls).max(0.0).min(1.0 - stalls);
    let parts = [
        (Part::Stalls, stalls),
        (Part::BetweenSteps, between),
        (Part::Steps, 1.0 - stalls - between),
    ];
    (stalls > 0.0 || works && idle > 0.0).then(|| parts.into())
}

/// A trace window with no known step may hold the time between two, so only steps count.
fn gaps_of_steps(trace: &TraceTotals) -> Option<f64> {
    let mut gaps = Mean::default();
    for phase in trace.by_phase.values() {
        gaps += phase.all.views.mean(View::KernelGap).unwrap_or_default();
    }
    let counted = || trace.counted.as_ref().filter(|counted| counted.steps > 0);
    gaps.value()
        .or_else(|| counted().and(trace.all.views.get(View::KernelGap)))
}
