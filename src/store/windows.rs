//! This module remembers when each source last measured a device, and for how long.

use std::collections::BTreeMap;

use crate::sample::Source;
use crate::snapshot::{Device, Window};

#[derive(Default)]
pub struct LastWindows(BTreeMap<Source, Arrival>);

struct Arrival {
    at: f64,
    seconds: f64,
}

impl LastWindows {
    pub fn note(&mut self, source: Source, at: f64, seconds: f64) {
        self.0.insert(source, Arrival { at, seconds });
    }

    /// Returns the windows whose values `device` still holds.
    pub fn of(&self, device: &Device, has_counters: bool, now: f64) -> BTreeMap<Source, Window> {
        let current = |(&source, last): (&Source, &Arrival)| {
            let seconds = match source {
                Source::Nvml | Source::Dcgm => device.up.then_some(last.seconds),
                Source::Counters => has_counters.then_some(last.seconds),
                // The windows of a device's processes are added up.
                Source::Probe => device.trace.as_ref().map(|trace| trace.sampled_seconds),
                Source::Range => (device.range.as_ref())
                    .filter(|range| !range.stalls.is_empty())
                    .map(|_| last.seconds),
                Source::Kubelet => None,
            };
            let window = Window {
                seconds: seconds.filter(|&seconds| seconds > 0.0)?,
                age_seconds: (now - last.at).max(0.0),
            };
            Some((source, window))
        };
        self.0.iter().filter_map(current).collect()
    }
}
