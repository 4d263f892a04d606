//! This module computes the per-kernel views of a step report, in which a few timed steps stand for
//! all that were counted.
//!
//! Each timed step is weighted by the steps that it stands for. The weights are then scaled to the share of
//! the time that trace windows cover by default. So the totals keep the size that they have with windows, and
//! each step weighs the same in whichever report it falls. [`CountedSteps`] has the full numbers.

use std::collections::BTreeMap;

use hopper_protocol::{Launch, StepKind, StepReport};

use super::gaps::gaps;
use super::totals::MAX_DECODE_ROWS;
use super::trace::{Accumulator, seconds};
use super::{CountedSteps, TraceTotals, TraceViews, View};
use crate::kernel::{Identity, RowClass, Structure, rows_of_graph};

/// The totals stand for this much of each period.
const SAMPLED_SECONDS: f64 = 0.2;
/// A kind that was not timed is stood in for by one whose rows differ by at most this factor.
const MAX_ROW_FACTOR: f64 = 2.0;
/// A mean over less than this share of what it stands for is unknown.
const MIN_SHARE: f64 = 0.5;

struct Kind<'a> {
    counts: &'a StepKind,
    rows: Option<u32>,
    timed: Vec<(&'a [Launch], Structure)>,
}

/// Takes any report without panicking: it may come from a tenant or a damaged file. `period` is
/// the mean time between reports, in seconds.
pub fn of_steps(report: &StepReport, period: f64) -> TraceViews {
    let identities: Vec<_> = report.kernels.iter().map(Identity::of).collect();
    let kinds: Vec<_> = report
        .kinds
        .iter()
        .map(|kind| Kind::new(kind, report, &identities))
        .collect();
    let mut accumulator = Accumulator::new(&report.kernels, &identities, &report.limits);
    let mut totals = TraceTotals {
        counted: Some(count(&kinds)),
        ..TraceTotals::default()
    };

    let represented = represented_counts(&kinds);
    let all: f64 = kinds.iter().map(|kind| kind.counts.count as f64).sum();
    let covered: f64 = represented.values().sum();
    if covered > 0.0 && covered >= MIN_SHARE * all {
        // With a whole number of steps, the time per step is exact.
        let sampled_steps = (all * (SAMPLED_SECONDS / period).min(1.0)).round().max(1.0);
        let scale = sampled_steps / covered;
        let mut times = Times::default();
        for (&index, count) in &represented {
            let kind = &kinds[index];
            let weight = scale * count / kind.timed.len() as f64;
            for (launches, structure) in &kind.timed {
                accumulator.add(launches, &structure.places, weight);
                times.add(kind.counts, launches, weight);
            }
        }
        times.write(&mut totals);
        thin(&kinds, sampled_steps / all, report.end_ns, &mut totals);
    }
    accumulator.finish(totals)
}

impl<'a> Kind<'a> {
    fn new(counts: &'a StepKind, report: &StepReport, identities: &[Identity]) -> Self {
        let analyse = |launches: &'a Vec<Launch>| {
            (
                &launches[..],
                Structure::of(&report.kernels, identities, launches),
            )
        };
        let timed: Vec<_> = counts.timed.iter().map(analyse).collect();
        let row_kernels = counts.row_kernels.iter().map(|&index| index as usize);
        let row_kernels =
            row_kernels.filter_map(|index| report.kernels.get(index).zip(identities.get(index)));
        let of_timed = || {
            timed
                .iter()
                .find_map(|(_, structure)| structure.steps.first().copied())
        };
        let rows = counts
            .rows
            .or_else(|| rows_of_graph(row_kernels))
            .or_else(of_timed);
        Self {
            counts,
            rows: rows.filter(|&rows| counts.forward_pass && rows > 0),
            timed,
        }
    }
}

/// Returns the steps that each timed kind stands for, by its index: its own, and those of the
/// untimed kinds whose rows are nearest to its.
fn represented_counts(kinds: &[Kind]) -> BTreeMap<usize, f64> {
    let timed: Vec<_> = kinds
        .iter()
        .enumerate()
        .filter(|(_, kind)| !kind.timed.is_empty())
        .collect();
    let nearest = |rows: u32| {
        let factor = |other: u32| f64::from(rows.max(other)) / f64::from(rows.min(other));
        let factors = timed
            .iter()
            .filter_map(|&(index, kind)| Some((index, factor(kind.rows?))));
        factors
            .filter(|&(_, factor)| factor <= MAX_ROW_FACTOR)
            .min_by(|a, b| a.1.total_cmp(&b.1))
    };
    let mut counts = BTreeMap::new();
    for (own, kind) in kinds.iter().enumerate() {
        let index = if kind.timed.is_empty() {
            kind.rows.and_then(nearest).map(|(index, _)| index)
        } else {
            Some(own)
        };
        if let Some(index) = index {
            *counts.entry(index).or_default() += kind.counts.count as f64;
        }
    }
    counts
}

fn count(kinds: &[Kind]) -> CountedSteps {
    let mut counted = CountedSteps::default();
    for Kind { counts, rows, .. } in kinds {
        let mut part = CountedSteps {
            launches: counts.launches,
            ..CountedSteps::default()
        };
        if counts.forward_pass {
            part.steps = counts.count;
        }
        if let Some(rows) = *rows {
            part.by_rows.insert(RowClass::of(rows.into()), counts.count);
            part.rows = counts.count.saturating_mul(rows.into());
            if rows <= MAX_DECODE_ROWS {
                part.decode_steps = counts.repeats.min(counts.count);
                part.decode_rows = part.decode_steps.saturating_mul(rows.into());
            }
        }
        counted.merge(&part);
    }
    counted
}

/// Counts the share `kept` of the steps as traced. That share is rarely whole, so this takes every
/// n-th step from a starting point that differs from report to report, and rare kinds get their due.
fn thin(kinds: &[Kind], kept: f64, seed: u64, totals: &mut TraceTotals) {
    /// This is a prime, so that a clock of any resolution gives evenly spread starting points.
    const STARTING_POINTS: u64 = 997;
    let mut carry = ((seed % STARTING_POINTS) as f64 + 0.5) / STARTING_POINTS as f64;
    let mut take = |steps: f64| {
        let sum = carry + steps * kept;
        carry = sum.fract();
        sum as u64
    };
    for Kind {
        counts,
        rows,
        timed,
    } in kinds
    {
        if let Some(rows) = *rows {
            let repeats = counts.repeats.min(counts.count);
            totals.add_steps(rows, take(repeats as f64), true);
            totals.add_steps(rows, take((counts.count - repeats) as f64), false);
        } else if !counts.forward_pass {
            // The daemon may find passes in a stretch where the probe saw none end.
            for (_, structure) in timed {
                let stretches = take(counts.count as f64 / timed.len() as f64);
                totals.add_passes(&structure.steps, stretches);
            }
        }
    }
}

/// This is the weighted time of the steps. A timed step is slowed between its kernels, so only its
/// time inside them is used. The rest is what the untouched steps of its kind took beyond that.
#[derive(Default)]
struct Times {
    steady_seconds: f64,
    /// This is the part of `steady_seconds` in which a kernel ran.
    steady_busy_seconds: f64,
    /// This is the kernel time of the kinds that never ran steadily, whose gaps are unknown.
    other_busy_seconds: f64,
}

impl Times {
    fn add(&mut self, kind: &StepKind, launches: &[Launch], weight: f64) {
        let busy = gaps(launches).map_or(0.0, |gaps| seconds(gaps.span_ns - gaps.idle_ns));
        if kind.steady_steps > 0 {
            self.steady_seconds += weight * seconds(kind.steady_ns) / kind.steady_steps as f64;
            self.steady_busy_seconds += weight * busy;
        } else {
            self.other_busy_seconds += weight * busy;
        }
    }

    fn write(&self, totals: &mut TraceTotals) {
        totals.sampled_seconds = self.steady_seconds + self.other_busy_seconds;
        if self.steady_seconds >= MIN_SHARE * totals.sampled_seconds {
            totals.gap_seconds = (self.steady_seconds - self.steady_busy_seconds).max(0.0);
            totals.all.views.add(
                View::KernelGap,
                totals.gap_seconds / self.steady_seconds,
                self.steady_seconds,
            );
        }
    }
}
