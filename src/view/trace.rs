//! This module computes the per-kernel views of one trace window.

use std::collections::BTreeMap;

use hopper_protocol::{DeviceLimits, Kernel, Launch, TraceWindow};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::description::Formula;
use super::gaps::gaps;
use super::input::KernelInput;
use super::{KernelTotals, KernelViews, TraceTotals, View, fill, operands};
use crate::kernel::{Identity, Place, Role, RowClass, Structure, drop_borrowed_shapes};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceViews {
    pub totals: TraceTotals,
    /// This holds one entry per distinct kernel and role, the most time first.
    pub kernels: Vec<KernelSummary>,
    /// This holds the role of each launch of the window, in its order.
    pub roles: Vec<Role>,
    /// The shapes of the window's eager kernels were wrong, and have been left out.
    pub damaged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelSummary {
    #[serde(flatten)]
    pub views: KernelViews,
    pub role: Role,
    pub launches: u64,
    pub seconds: f64,
}

/// Takes any window without panicking: it may come from a tenant or a damaged file.
pub fn of_trace(window: &TraceWindow) -> TraceViews {
    let mut identities: Vec<_> = window.kernels.iter().map(Identity::of).collect();
    let damaged = drop_borrowed_shapes(window, &mut identities);
    let structure = Structure::of(&window.kernels, &identities, &window.launches);
    let mut totals = time_totals(window);
    totals.add_passes(&structure.steps, 1);
    let mut accumulator = Accumulator::new(&window.kernels, &identities, &window.limits);
    accumulator.add(&window.launches, &structure.places, 1.0);
    let roles = structure.places.iter().map(|place| place.role).collect();
    TraceViews {
        roles,
        damaged,
        ..accumulator.finish(totals)
    }
}

/// The accumulator adds up the launches of each kernel in each place, and then takes their views.
pub(super) struct Accumulator<'a> {
    kernels: &'a [Kernel],
    identities: &'a [Identity],
    limits: &'a DeviceLimits,
    usage: BTreeMap<(usize, Place), Usage>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    launches: f64,
    seconds: f64,
}

impl<'a> Accumulator<'a> {
    /// `identities` are those of `kernels`.
    pub fn new(
        kernels: &'a [Kernel],
        identities: &'a [Identity],
        limits: &'a DeviceLimits,
    ) -> Self {
        Self {
            kernels,
            identities,
            limits,
            usage: BTreeMap::new(),
        }
    }

    /// Each launch counts `weight` times.
    pub fn add(&mut self, launches: &[Launch], places: &[Place], weight: f64) {
        for (launch, &place) in launches.iter().zip(places) {
            if (launch.kernel as usize) < self.kernels.len() {
                let usage = self
                    .usage
                    .entry((launch.kernel as usize, place))
                    .or_default();
                usage.launches += weight;
                usage.seconds += weight * seconds(launch.duration_ns);
            }
        }
    }

    /// Adds the kernels to `totals`, which has the times and the steps.
    pub fn finish(self, mut totals: TraceTotals) -> TraceViews {
        let mut groups: Vec<_> = self.usage.into_iter().collect();
        groups.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        let mut summaries = BTreeMap::new();
        for ((index, place), usage) in groups {
            let identity = &self.identities[index];
            let gemm = identity.gemm_at(place);
            let input = KernelInput::new(&self.kernels[index], identity, &gemm, None, self.limits);
            let views = KernelViews::from_input(&input);
            let part = kernel_totals(&input, place.role, usage);
            totals.all.merge(&part);
            totals.by_role.entry(place.role).or_default().merge(&part);
            totals
                .by_family
                .entry(identity.family)
                .or_default()
                .merge(&part);
            if let Some(rows) = place.rows {
                totals
                    .by_rows
                    .entry(RowClass::of(rows.into()))
                    .or_default()
                    .merge(&part);
            }
            let first = KernelSummary {
                views,
                role: place.role,
                launches: 0,
                seconds: 0.0,
            };
            let summary = summaries.entry((index, place.role)).or_insert(first);
            summary.launches = summary.launches.saturating_add(part.launches);
            summary.seconds += part.seconds;
        }
        let mut kernels: Vec<_> = summaries.into_values().collect();
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        TraceViews {
            totals,
            kernels,
            ..TraceViews::default()
        }
    }
}

pub(super) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// A window without launches is idle: it has no view, and no time between kernels.
fn time_totals(window: &TraceWindow) -> TraceTotals {
    let Some(gaps) = gaps(&window.launches) else {
        return TraceTotals {
            sampled_seconds: seconds(window.duration_ns),
            ..Default::default()
        };
    };
    let sampled_seconds = seconds(gaps.span_ns);
    let gap_seconds = seconds(gaps.idle_ns);
    let mut totals = TraceTotals {
        sampled_seconds,
        gap_seconds,
        ..Default::default()
    };
    totals.all.views.add(
        View::KernelGap,
        gap_seconds / sampled_seconds,
        sampled_seconds,
    );
    totals
}

fn kernel_totals(kernel: &KernelInput, role: Role, usage: Usage) -> KernelTotals {
    let Usage { launches, seconds } = usage;
    let mut totals = KernelTotals {
        seconds,
        launches: launches.round() as u64,
        ..Default::default()
    };
    for view in View::iter() {
        if let Formula::PerKernel(compute) = view.description().formula {
            totals.views.add(view, compute(kernel), seconds);
        }
    }
    let work = kernel.identity.work;
    let shape = &kernel.gemm.shape;
    if work.is_gemm() {
        totals
            .views
            .add(View::RoleKnown, f64::from(role != Role::Other), seconds);
        totals.gemm_seconds = seconds;
    }
    if let Some((fill, useful)) = kernel.fragment_fill().zip(fill::useful_operations(shape)) {
        totals.useful_operations = useful * launches;
        totals.issued_operations = totals.useful_operations / fill;
        totals.operand_bytes = operands::operand_bytes(shape).unwrap_or(0.0) * launches;
    }
    totals
}
