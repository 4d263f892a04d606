//! This module holds the state of one GPU or MIG instance.

use std::collections::BTreeMap;

use super::analysis::RangePass;
use super::expiring::Expiring;
use super::fill::MeasuredFill;
use super::range::RangeState;
use super::readings::{Checked, Totals};
use super::span::{Kept, Readings};
use super::traces::Traces;
use crate::kernel::Role;
use crate::sample::{
    CounterWindow, DeviceId, Health, Holder, Periods, Pod, Reading, Rejection, Sender, Source,
};
use crate::snapshot::{Device, Xid};
use crate::step::{TraceTotals, TraceViews};
use crate::verdict::Said;
use crate::view::{View, Views, measured};

/// Each code costs two series.
const MAX_XID_CODES: usize = 32;
/// No reading or window is a mean over longer.
const MAX_SECONDS: f64 = 86_400.0;

/// The error says why a part of the store refused its input.
pub type IngestResult = Result<(), Rejection>;

#[derive(Default)]
pub struct DeviceState {
    pub statuses: BTreeMap<Source, Expiring<Health>>,
    pub traces: Traces,
    pub fill: MeasuredFill,
    /// The next answer leans to this one.
    pub said: Said,
    reading: Expiring<(Checked, Views)>,
    readings: Readings,
    field_totals: Totals,
    counters: Expiring<Views>,
    held_seconds: Option<f64>,
    roles: Expiring<BTreeMap<Role, BTreeMap<View, f64>>>,
    range: Option<RangeState>,
    /// These are the totals of the measured views. The per-kernel ones are in `traces`.
    view_totals: Views,
    sampled_seconds: BTreeMap<Source, f64>,
    xids: BTreeMap<u64, Xid>,
}

impl DeviceState {
    /// `busy_clock` and `alone` are for the measured fill.
    pub fn take_reading(
        &mut self,
        reading: &Reading,
        at: f64,
        periods: &Periods,
        busy_clock: Option<f64>,
        alone: Option<bool>,
    ) -> IngestResult {
        self.count_seconds(reading.source, reading.seconds)?;
        let checked = self.field_totals.check(reading, at);
        let dropped = checked.dropped;
        (self.fill).take_reading(
            at - reading.seconds..at,
            &checked.fields,
            busy_clock,
            alone,
            periods,
        );
        // The first reading follows no other, and its ratios still need a weight.
        let weight = if reading.seconds > 0.0 {
            reading.seconds
        } else {
            f64::EPSILON
        };
        let views = measured::of_reading(&checked.fields, weight);
        self.view_totals.merge(&views);
        self.view_totals.merge(&measured::occupancy_of_limit(
            &views,
            &self.traces.current_views(at),
        ));
        let kept = Kept {
            at,
            seconds: weight,
            views: views.clone(),
            fields: checked.fields.clone(),
            throttled: checked.throttled.clone(),
        };
        self.readings.push(kept, periods);
        self.reading
            .set((checked, views), at + periods.reading_ttl());
        in_range(dropped == 0)
    }

    pub fn take_counters(
        &mut self,
        window: &CounterWindow,
        at: f64,
        periods: &Periods,
    ) -> IngestResult {
        in_range((0.0..=MAX_SECONDS).contains(&window.held_seconds))?;
        self.count_seconds(Source::Counters, window.seconds)?;
        *self.held_seconds.get_or_insert(0.0) += window.held_seconds;
        let mut values = window.values.clone();
        values.retain(|counter, value| (0.0..=counter.max_value()).contains(value));
        let views = measured::of_counters(&values, window.seconds);
        self.view_totals.merge(&self.beyond_reading(&views, at));
        self.counters
            .set(views, at + periods.counters_ttl(window.held_seconds));
        in_range(values.len() == window.values.len())
    }

    pub fn take_trace(
        &mut self,
        from: &Sender,
        pod: Option<Pod>,
        mut views: TraceViews,
        at: f64,
        periods: &Periods,
    ) -> IngestResult {
        in_range(views.totals.is_possible())?;
        self.count_seconds(Source::Probe, views.totals.sampled_seconds)?;
        (self.fill).take_report(from.connection, at, std::mem::take(&mut views.tensor_work));
        if !self.fill.in_doubt().is_empty() {
            views.totals.withhold_fill();
        }
        self.traces.take(from.connection, pod, views, at, periods);
        Ok(())
    }

    pub fn take_range(&mut self, pass: RangePass, at: f64, periods: &Periods) -> IngestResult {
        self.count_seconds(Source::Range, pass.seconds)?;
        self.range
            .get_or_insert_default()
            .take(pass, at + periods.range_ttl());
        Ok(())
    }

    pub fn take_roles(
        &mut self,
        roles: BTreeMap<Role, BTreeMap<View, f64>>,
        at: f64,
        periods: &Periods,
    ) -> IngestResult {
        self.roles.set(roles, at + periods.roles_ttl());
        Ok(())
    }

    pub fn take_xid(&mut self, code: u64, unix_seconds: f64) -> IngestResult {
        if self.xids.len() >= MAX_XID_CODES && !self.xids.contains_key(&code) {
            return Err(Rejection::TooManySeries);
        }
        let xid = self.xids.entry(code).or_default();
        *xid = Xid {
            count: xid.count + 1,
            last_unix_seconds: unix_seconds,
        };
        Ok(())
    }

    pub fn expiries(&self, now: f64) -> impl Iterator<Item = f64> {
        [self.reading.until(now), self.counters.until(now)]
            .into_iter()
            .flatten()
            .chain(self.traces.expiries(now))
    }

    pub fn is_overdue(&self, source: Source, now: f64) -> bool {
        match source {
            Source::Nvml | Source::Dcgm => self.reading.has_expired(now),
            Source::Counters => self.counters.has_expired(now),
            Source::Probe => self.traces.is_overdue(now),
            Source::Range | Source::Kubelet => false,
        }
    }

    /// Fills in all but what the store knows for the whole node.
    pub fn snapshot(
        &self,
        id: &DeviceId,
        holders: &[Holder],
        now: f64,
        periods: &Periods,
    ) -> Device {
        let reading = self.reading.get(now);
        let recent = self.traces.recent(now, periods);
        let trace = recent.totals(None);
        let means = reading.map(|_| self.readings.means(recent.time(), now, periods));
        let fill = self.fill.current(now, periods);
        let with = |read: Option<&Views>| {
            let mut views = self.views(read, trace.as_ref(), now);
            views.extend(
                fill.iter()
                    .filter(|_| read.is_some())
                    .flat_map(Views::values),
            );
            views
        };
        let views = with(means.as_ref().map(|means| &means.views));
        let gauges = with(reading.map(|(_, views)| views));
        let mut view_totals = self.view_totals.clone();
        view_totals.merge(&self.fill.totals);
        if let Some(totals) = &self.traces.totals {
            view_totals.merge(&totals.all.views);
        }
        let runs_kernels = trace.as_ref().is_some_and(|trace| trace.all.launches > 0);
        Device {
            up: reading.is_some(),
            fields: reading
                .map(|(checked, _)| checked.fields.clone())
                .unwrap_or_default(),
            span: means.map(|means| means.span),
            throttled: reading
                .map(|(checked, _)| checked.throttled.clone())
                .unwrap_or_default(),
            views,
            gauges: Some(gauges),
            view_totals,
            no_measured_fill: fill.err().map(String::from),
            fill_in_doubt: self.fill.in_doubt().to_vec(),
            sampled_seconds: self.sampled_seconds.clone(),
            counters_held_seconds: self.held_seconds,
            trace,
            trace_totals: self.traces.totals.clone(),
            top_kernels: recent.top_kernels(),
            holders: self.traces.pods(id, holders, &recent),
            engines: self.traces.engines(now),
            role_counters: self
                .roles
                .get(now)
                .filter(|_| runs_kernels)
                .cloned()
                .unwrap_or_default(),
            range: self.range.as_ref().map(|range| range.snapshot(now)),
            xids: self.xids.clone(),
            ..Device::default()
        }
    }

    /// Returns the views that were `read`, with those of the counters and of the kernels.
    fn views(
        &self,
        read: Option<&Views>,
        trace: Option<&TraceTotals>,
        now: f64,
    ) -> BTreeMap<View, f64> {
        let mut views = read.cloned().unwrap_or_default();
        // A window of work says nothing about an idle GPU, nor an idle one about work.
        let idle = measured::is_idle(&views);
        let agrees = |counters: &&Views| {
            views.get(View::SmActive).is_none() || measured::is_idle(counters) == idle
        };
        if let Some(counters) = self.counters.get(now).filter(agrees) {
            views.merge(&self.beyond_reading(counters, now));
        }
        if let Some(trace) = trace.filter(|_| !idle) {
            views.merge(&measured::occupancy_of_limit(&views, &trace.all.views));
            views.merge(&trace.all.views);
        }
        views.values()
    }

    /// GPM covers all of the time, so PM sampling stands in only for the views that GPM lacks.
    fn beyond_reading(&self, counters: &Views, now: f64) -> Views {
        let mut views = counters.clone();
        if let Some((_, read)) = self.reading.get(now) {
            views.retain(|view| read.mean(view).is_none());
        }
        views
    }

    fn count_seconds(&mut self, source: Source, seconds: f64) -> IngestResult {
        in_range((0.0..=MAX_SECONDS).contains(&seconds))?;
        *self.sampled_seconds.entry(source).or_default() += seconds;
        Ok(())
    }
}

fn in_range(holds: bool) -> IngestResult {
    if holds {
        Ok(())
    } else {
        Err(Rejection::OutOfRange)
    }
}
