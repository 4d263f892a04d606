//! This module puts together the range profiler's passes on one device.

use std::collections::BTreeMap;

use super::analysis::RangePass;
use super::expiring::Expiring;
use crate::snapshot::Range;
use crate::view::Mean;
use crate::view::measured::range::{Work, counted_fill};

#[derive(Default)]
pub struct RangeState {
    stalls: BTreeMap<&'static str, Expiring<Mean>>,
    work: BTreeMap<&'static str, Expiring<Option<Work>>>,
    totals: Range,
}

impl RangeState {
    pub fn take(&mut self, pass: RangePass, until: f64) {
        let views = pass.views;
        for (reason, mean) in views.stalls {
            self.stalls.insert(reason, Expiring::new(mean, until));
            *self.totals.stall_totals.entry(reason.into()).or_default() += mean;
        }
        if let Some(operations) = views.operations {
            self.work
                .insert(operations.counter, Expiring::new(operations.work, until));
            *self.totals.operations.entry(operations.kind).or_default() += operations.executed;
        }
        self.totals.pause_seconds += pass.pause_seconds;
    }

    pub fn snapshot(&self, now: f64) -> Range {
        let passes: Vec<_> = self
            .work
            .values()
            .filter_map(|work| *work.get(now)?)
            .collect();
        let fill = counted_fill(&passes);
        Range {
            stalls: self
                .stalls
                .iter()
                .filter_map(|(&reason, mean)| Some((reason.into(), mean.get(now)?.value()?)))
                .collect(),
            counted_fill: fill.map(|fill| fill.counted),
            fill_error: fill.map(|fill| fill.computed - fill.counted),
            ..self.totals.clone()
        }
    }
}
