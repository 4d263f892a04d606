//! Each device's step times, slow steps and stuck step.

use std::collections::{BTreeMap, VecDeque};

use hopper_protocol::StepLog;

use crate::kernel::Phase;
use crate::sample::{DeviceId, Event, Gpu, Periods, Sample, Sender};
use crate::snapshot::{Column, Device, Durations, Lost, SlowStep, Stalls, StepTotals};
use crate::stall::{self, Judge, Judged, Watch};

/// The totals of so many seconds in which logs came are kept, which is more than any span has.
const MAX_RECENT: usize = 256;
/// A snapshot has so many of the worst slow steps of so many seconds.
const WORST_STEPS: usize = 10;
const WORST_SECONDS: f64 = 900.0;
const COLUMN_US: u64 = (Column::SECONDS * 1e6) as u64;

pub struct StallState {
    periods: Periods,
    judge: Judge,
    watch: Watch,
    devices: BTreeMap<DeviceId, Option<Times>>,
}

#[derive(Default)]
struct Times {
    totals: StepTotals,
    durations: BTreeMap<Phase, Durations>,
    /// The keys are the seconds in which the logs came.
    recent: BTreeMap<u64, StepTotals>,
    /// The worst slow steps of each minute, with its start.
    worst: VecDeque<(f64, Vec<SlowStep>)>,
    worst_ever: Vec<SlowStep>,
    /// The keys count columns since the Unix epoch.
    chart: BTreeMap<u64, Column>,
    /// The chart's newest column, and when its log came.
    chart_end: (u64, f64),
    /// When each process's last log came.
    heard: BTreeMap<u64, f64>,
}

impl StallState {
    pub fn new(periods: Periods) -> Self {
        Self {
            periods,
            judge: Judge::new(&periods),
            watch: Watch::new(periods),
            devices: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, sample: &Sample) {
        let device = match &sample.event {
            Event::Inventory { gpus } => return self.take_inventory(gpus),
            Event::Reading(reading) => &reading.device,
            Event::Steps { from, .. } | Event::Log { from, .. } => &from.device,
            Event::ProbeGone { connection } => {
                if let Some((device, step)) = self.watch.unfinished(*connection, sample.at)
                    && let Some(Some(times)) = self.devices.get_mut(device)
                {
                    times.take_unfinished(*connection, &step, sample.at);
                }
                return self.observe(sample);
            }
            Event::Paused { .. } => return self.watch.apply(sample),
            _ => return,
        };
        let Some(times) = self.devices.get_mut(device) else {
            return;
        };
        if let Event::Log { from, log } = &sample.event {
            let times = times.get_or_insert_default();
            times.take_log(from, log, sample.at);
        }
        self.observe(sample);
    }

    /// Fills in what is known now. The device must have its span.
    pub fn describe(&self, id: &DeviceId, device: &mut Device, now: f64) {
        device.stuck = self.watch.stuck(id, now);
        let Some(Some(times)) = self.devices.get(id) else {
            return;
        };
        let mut recent = StepTotals::default();
        if let Some(span) = &device.span {
            // A log counts if its middle is in the span.
            let end = now - span.age_seconds.unwrap_or(0.0) + self.periods.log() / 2.0;
            let within = times.recent.range((end - span.seconds) as u64..=end as u64);
            within.for_each(|(_, totals)| recent.merge(totals));
        }
        device.stalls = Some(Stalls {
            totals: times.totals.clone(),
            durations: times.durations.clone(),
            recent,
            chart: times.chart(now),
        });
        let minutes = times
            .worst
            .iter()
            .filter(|(start, _)| now - start <= WORST_SECONDS);
        for step in minutes.flat_map(|(_, worst)| worst) {
            keep_if_among_worst(&mut device.slow_steps, step);
        }
    }

    /// Fills in a whole recording.
    pub fn summarize(&mut self, devices: &mut [Device]) {
        let judged = self.judge.finish();
        self.take_slow(judged);
        for (connection, device, step, at) in self.watch.overdue() {
            if let Some(Some(times)) = self.devices.get_mut(&device) {
                times.take_unfinished(connection, &step, at);
            }
        }
        for device in devices {
            if let Some((Some(times), stalls)) =
                self.devices.get(&device.id()).zip(device.stalls.as_mut())
            {
                stalls.totals.clone_from(&times.totals);
                stalls.recent.clone_from(&times.totals);
                device.slow_steps.clone_from(&times.worst_ever);
            }
        }
    }

    fn observe(&mut self, sample: &Sample) {
        self.watch.apply(sample);
        let judged = self.judge.apply(sample);
        self.take_slow(judged);
    }

    fn take_inventory(&mut self, gpus: &[Gpu]) {
        let mut old = std::mem::take(&mut self.devices);
        for id in gpus.iter().flat_map(Gpu::devices) {
            let times = old.remove(&id).flatten();
            self.devices.entry(id).or_insert(times);
        }
        self.watch.keep_devices(|id| self.devices.contains_key(id));
    }

    fn take_slow(&mut self, judged: Vec<Judged>) {
        for Judged { from, at, step } in judged {
            if let Some(Some(times)) = self.devices.get_mut(&from.device) {
                times.take_slow(&step, at);
            }
        }
    }
}

impl Times {
    fn take_log(&mut self, from: &Sender, log: &StepLog, at: f64) {
        let steps = stall::steps(log);
        let mut more = StepTotals {
            steps: steps.len() as u64,
            ..StepTotals::default()
        };
        for step in &steps {
            self.durations
                .entry(step.phase)
                .or_default()
                .add(step.seconds());
            *more.decoding_seconds.entry(step.phase).or_default() +=
                step.usual_seconds() * f64::from(step.decoding);
        }
        // A first log has no log before it, and stands for its steps.
        let in_steps = || steps.iter().map(stall::Step::seconds).sum();
        let before = self.heard.insert(from.connection, at);
        more.seconds = before.map_or_else(in_steps, |before| at - before);
        if self.heard.len() > MAX_RECENT {
            self.heard.pop_first();
        }
        self.add(&more, at);
        self.draw(&steps, at);
    }

    /// No log will bring this step, nor the time since its process's last one.
    fn take_unfinished(&mut self, connection: u64, step: &SlowStep, at: f64) {
        let more = StepTotals {
            steps: 1,
            seconds: self.heard.get(&connection).map_or(0.0, |heard| at - heard),
            ..StepTotals::default()
        };
        self.add(&more, at);
        (self.durations.entry(step.phase).or_default()).add(step.seconds);
        self.take_slow(step, at);
    }

    fn take_slow(&mut self, step: &SlowStep, at: f64) {
        let lost = Lost {
            steps: 1,
            seconds: step.lost_seconds(),
        };
        let more = StepTotals {
            slow: [(step.cause, lost)].into(),
            ..StepTotals::default()
        };
        self.add(&more, at);
        self.list(step, at);
    }

    fn list(&mut self, step: &SlowStep, at: f64) {
        if self
            .worst
            .back()
            .is_none_or(|&(start, _)| at >= start + 60.0)
        {
            self.worst.retain(|&(start, _)| at - start <= WORST_SECONDS);
            self.worst.push_back((at, Vec::new()));
        }
        if let Some((_, minute)) = self.worst.back_mut() {
            keep_if_among_worst(minute, step);
        }
        keep_if_among_worst(&mut self.worst_ever, step);
        let end_us = ((step.at + step.seconds) * 1e6).round() as u64;
        if let Some(column) = self.chart.get_mut(&(end_us / COLUMN_US))
            && (column.cause.is_none() || step.seconds > column.seconds)
        {
            (column.seconds, column.phase) = (step.seconds, step.phase);
            column.cause = Some(step.cause);
        }
    }

    fn add(&mut self, more: &StepTotals, at: f64) {
        self.totals.merge(more);
        self.recent.entry(at as u64).or_default().merge(more);
        if self.recent.len() > MAX_RECENT {
            self.recent.pop_first();
        }
    }

    fn draw(&mut self, steps: &[stall::Step], at: f64) {
        let Some(last) = steps.last() else { return };
        let end = last.end_us() / COLUMN_US;
        for step in steps {
            let new = Column {
                age: 0,
                seconds: step.seconds(),
                phase: step.phase,
                cause: None,
            };
            let column = self.chart.entry(step.end_us() / COLUMN_US).or_insert(new);
            if column.cause.is_none() && new.seconds > column.seconds {
                *column = new;
            }
        }
        // Another process's log may be a little ahead. One that is far ahead is of a replay's last round.
        (self.chart).retain(|column, _| column.abs_diff(end) < Column::COUNT.into());
        self.chart_end = (end, at);
    }

    fn chart(&self, now: f64) -> Vec<Column> {
        let (end, at) = self.chart_end;
        let end = end.saturating_add(((now - at) / Column::SECONDS) as u64);
        let aged = self.chart.iter().filter_map(|(&place, &column)| {
            let age = u32::try_from(end.checked_sub(place)?).ok()?;
            (age < Column::COUNT).then_some(Column { age, ..column })
        });
        aged.collect()
    }
}

fn keep_if_among_worst(worst: &mut Vec<SlowStep>, step: &SlowStep) {
    let place = worst.partition_point(|other| other.lost_seconds() >= step.lost_seconds());
    // A replay that repeats brings the same step again.
    if place < WORST_STEPS && !worst.contains(step) {
        worst.truncate(WORST_STEPS - 1);
        worst.insert(place, step.clone());
    }
}
