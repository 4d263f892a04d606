//! The measured fill, and its check of the computed one.
//!
//! Readings tell the tensor cycles that were active, and reports the work of the steps. Each covers the time
//! since the one before it. Once both have passed the end of a report, the time up to there is settled.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::span;
use crate::card::OPERATIONS_PER_CYCLE;
use crate::sample::{Field, Periods};
use crate::step::TensorWork;
use crate::view::{MIN_SHARE, Mean, View, Views};

/// Older readings and reports are dropped, and their time stays unknown.
const MAX_WAITING: usize = 256;
/// A fill above this is no error of timing, but of the need.
const MAX_FILL: f64 = 1.25;
/// The computed fill is in doubt if it implies more or fewer cycles than were measured, by this factor.
const TOLERANCE: f64 = 1.3;
/// So many settled stretches in a row must agree to raise the doubt, or to end it.
const VOTES: usize = 3;
/// With the tensor cores active for less of the time, the edges of a stretch outweigh the rest.
const MIN_ACTIVITY: f64 = 0.005;

const SHARED: &str = "a process without the probe may share this GPU";
const NOT_READ: &str = "the driver gives no tensor activity, or no SM clock";
const NO_RATE: &str = "the rate of this card's tensor cores has not been measured";
const NO_NEED: &str = "neither the engine nor the launches tell all the work of the steps";
const TOO_MUCH: &str = "the model's shapes need more tensor cycles than were active";

#[derive(Default)]
pub struct MeasuredFill {
    /// The time up to here is accounted for.
    settled: f64,
    readings: VecDeque<(Range<f64>, Result<Activity, &'static str>)>,
    last_clock: Option<f64>,
    is_shared: bool,
    /// The keys are connections.
    processes: BTreeMap<u64, Process>,
    /// Each settled stretch by its end: the fill, weighted by active seconds, or why it has none.
    recent: VecDeque<(f64, Result<Mean, &'static str>)>,
    votes: VecDeque<Vote>,
    in_doubt: Vec<String>,
    pub totals: Views,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    seconds: f64,
    /// One SM could have done so many operations in them.
    operations: f64,
    /// Any kernel ran for so long.
    busy_seconds: f64,
}

impl Activity {
    fn is_more_than_idle(self, time: &Range<f64>) -> bool {
        self.seconds >= MIN_ACTIVITY * (time.end - time.start)
    }
}

struct Process {
    last: f64,
    reports: VecDeque<(Range<f64>, TensorWork)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Vote {
    TooFew,
    Agrees,
    TooMany,
}

impl MeasuredFill {
    /// `busy_clock` is the card's, and `alone` says that all its processes have the probe.
    pub fn take_reading(
        &mut self,
        time: Range<f64>,
        fields: &BTreeMap<Field, f64>,
        busy_clock: Option<f64>,
        alone: Option<bool>,
        periods: &Periods,
    ) {
        self.is_shared = alone.map_or(self.is_shared, |alone| !alone);
        // The clock is that of one moment, so those at both ends stand for the time between.
        let now = fields.get(&Field::SmClock).copied();
        let before = std::mem::replace(&mut self.last_clock, now);
        let clock = now.map(|now| now.midpoint(before.unwrap_or(now)));
        // A reading comes a little after it was taken, and the delay varies.
        let last = self.readings.back().map(|(last, _)| last.end);
        let adjoins = |last: &f64| (time.start - last).abs() < (time.end - time.start) / 4.0;
        let time = last.filter(adjoins).unwrap_or(time.start)..time.end;
        let [active, busy] = [Field::TensorActive, Field::EngineActive].map(|own| fields.get(&own));
        let activity = match (active.zip(busy).zip(clock), busy_clock) {
            (None, _) => Err(NOT_READ),
            (_, None) => Err(NO_RATE),
            _ if self.is_shared => Err(SHARED),
            (Some(((active, busy), clock)), Some(busy_clock)) => {
                // The activity is a share of all cycles, and the idle ones come at the full clock.
                let mean_clock = clock * (1.0 - busy + busy * busy_clock);
                let seconds = active * (time.end - time.start);
                let operations = seconds * mean_clock * OPERATIONS_PER_CYCLE;
                Ok(Activity {
                    seconds,
                    operations,
                    busy_seconds: busy * (time.end - time.start),
                })
            }
        };
        let at = time.end;
        push(&mut self.readings, (time, activity), MAX_WAITING);
        let count = self.processes.len();
        (self.processes).retain(|_, process| at <= process.last + periods.trace_ttl());
        if self.processes.len() < count || count == 0 {
            self.settled = at;
        }
        self.settle();
    }

    pub fn take_report(&mut self, connection: u64, at: f64, work: TensorWork) {
        let Some(process) = self.processes.get_mut(&connection) else {
            // It is not known when the work of a first report began, and the doubt was about other kernels.
            if self.processes.is_empty() {
                self.votes.clear();
                self.in_doubt.clear();
            }
            self.settled = at;
            let reports = VecDeque::new();
            self.processes
                .insert(connection, Process { last: at, reports });
            return;
        };
        let since = std::mem::replace(&mut process.last, at);
        push(&mut process.reports, (since..at, work), MAX_WAITING);
        self.settle();
    }

    /// What the process did since its last report stays unknown.
    pub fn forget_process(&mut self, connection: u64, at: f64) {
        if self.processes.remove(&connection).is_some() {
            self.settled = at;
        }
    }

    /// Returns the fill of the span, or why there is none. An idle GPU has neither.
    pub fn current(&self, now: f64, periods: &Periods) -> Result<Views, &'static str> {
        let mut views = Views::default();
        let stands =
            |(end, _): &&(f64, _)| now <= end + periods.trace_ttl() && !self.processes.is_empty();
        if let Some(&(last, fill)) = self.recent.back().filter(stands) {
            fill?;
            let in_span =
                |(end, _): &&(f64, _)| *end == last || *end > now - span::seconds(periods);
            for fill in self
                .recent
                .iter()
                .filter(in_span)
                .filter_map(|(_, fill)| fill.ok())
            {
                views.add(View::MeasuredFill, fill.value(), fill.denominator);
            }
        }
        Ok(views)
    }

    /// Returns the kernels whose tiles may be read wrongly. There is none unless the counters contradict them.
    pub fn in_doubt(&self) -> &[String] {
        &self.in_doubt
    }

    fn settle(&mut self) {
        while let Some(end) = self.next_end() {
            let time = std::mem::replace(&mut self.settled, end)..end;
            let fill = self.activity(&time).and_then(|activity| {
                self.check(&time, activity);
                let fill = self
                    .sum(&time, |work| Some(work.needed? / f64::from(work.sms)))
                    .ok_or(NO_NEED)?
                    / activity.operations;
                match activity.seconds > 0.0 {
                    // The work lies in a step that has not ended, or in none.
                    true if fill == 0.0 && activity.is_more_than_idle(&time) => Err(NO_NEED),
                    true if fill == 0.0 => Ok(Mean::default()),
                    true if fill > MAX_FILL => Err(TOO_MUCH),
                    true => Ok(Mean::of(fill, activity.seconds)),
                    false => Ok(Mean::default()),
                }
            });
            if let Ok(fill) = fill {
                self.totals
                    .add(View::MeasuredFill, fill.value(), fill.denominator);
            }
            push(&mut self.recent, (end, fill), span::MAX_SAMPLES);
        }
    }

    /// Returns the moment by which each process has ended another report, once the readings have passed it.
    fn next_end(&mut self) -> Option<f64> {
        let mut end = None::<f64>;
        for process in self.processes.values_mut() {
            process.reports.retain(|(time, _)| time.end > self.settled);
            let own = process.reports.front()?.0.end;
            end = Some(end.map_or(own, |end| end.max(own)));
        }
        let reported = self
            .processes
            .values()
            .map(|process| process.last)
            .reduce(f64::min)?;
        let read = self.readings.back()?.0.end;
        Some(end?.min(reported)).filter(|&end| end <= read)
    }

    fn activity(&self, time: &Range<f64>) -> Result<Activity, &'static str> {
        let mut sum = Activity::default();
        for (share, activity) in shares(&self.readings, time).ok_or(NOT_READ)? {
            let activity = (*activity)?;
            sum.seconds += share * activity.seconds;
            sum.operations += share * activity.operations;
            sum.busy_seconds += share * activity.busy_seconds;
        }
        Ok(sum)
    }

    /// Adds up a figure of all the processes over this time.
    fn sum(&self, time: &Range<f64>, figure: fn(&TensorWork) -> Option<f64>) -> Option<f64> {
        let of_report = |(share, work): (f64, &TensorWork)| Some(share * figure(work)?);
        let of_process = |process: &Process| {
            shares(&process.reports, time)?
                .map(of_report)
                .sum::<Option<f64>>()
        };
        self.processes
            .values()
            .map(of_process)
            .sum::<Option<f64>>()
            .filter(|sum| sum.is_finite())
    }

    /// Kernels without a fill, and work that no report has, add cycles of their own. Beside them, only too many
    /// implied cycles tell.
    fn check(&mut self, time: &Range<f64>, activity: Activity) {
        let can_tell = |&issued: &f64| issued > 0.0 && activity.is_more_than_idle(time);
        let Some(issued) = self
            .sum(time, |work| Some(work.issued? / f64::from(work.sms)))
            .filter(can_tell)
        else {
            return;
        };
        let reports = self
            .processes
            .values()
            .filter_map(|process| process.reports.front());
        let has_all_work = reports.clone().all(|(_, work)| work.is_whole)
            && self.sum(time, |work| Some(work.seconds)) >= Some(MIN_SHARE * activity.busy_seconds);
        let vote = match issued / activity.operations {
            TOLERANCE.. => Vote::TooMany,
            ratio if ratio * TOLERANCE < 1.0 && has_all_work => Vote::TooFew,
            _ => Vote::Agrees,
        };
        push(&mut self.votes, vote, VOTES);
        if self.votes.len() == VOTES && self.votes.iter().all(|&other| other == vote) {
            let busiest = reports
                .map(|(_, work)| work)
                .max_by_key(|work| work.issued.unwrap_or(0.0) as u64);
            let doubted = busiest.filter(|_| vote != Vote::Agrees);
            self.in_doubt = doubted.map(|work| work.largest.clone()).unwrap_or_default();
        }
    }
}

/// Returns the share of each stretch that lies in `time`, unless they leave a part of it uncovered.
fn shares<'a, T>(
    stretches: &'a VecDeque<(Range<f64>, T)>,
    time: &Range<f64>,
) -> Option<impl Iterator<Item = (f64, &'a T)> + use<'a, T>> {
    let Range { start, end } = *time;
    let overlap = move |own: &Range<f64>| own.end.min(end) - own.start.max(start);
    let inside = stretches.iter().filter(move |(own, _)| overlap(own) > 0.0);
    let covered: f64 = inside.clone().map(|(own, _)| overlap(own)).sum();
    let each = inside.map(move |(own, value)| (overlap(own) / (own.end - own.start), value));
    (covered >= 0.99 * (end - start)).then_some(each)
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    type Need = fn(u32) -> f64;

    /// Each process has the second of its first report, and its need in each second. Readings come every 5 s,
    /// reports every 30 s, and the GPU takes twice the cycles that are needed.
    fn play(processes: &[(u32, Need)]) -> MeasuredFill {
        let periods = Periods::from(&Settings::default());
        let mut fill = MeasuredFill::default();
        for now in (5..=200_u32).step_by(5) {
            let needed = |need: Need, seconds: u32| {
                (now.saturating_sub(seconds)..now).map(need).sum::<f64>()
            };
            let active: f64 = processes
                .iter()
                .map(|&(_, need)| 2.0 * needed(need, 5) / 5.0)
                .sum();
            let fields = [
                (Field::TensorActive, active),
                (Field::EngineActive, active),
                (Field::SmClock, 1.0 / OPERATIONS_PER_CYCLE),
            ]
            .into();
            let at = f64::from(now);
            fill.take_reading(at - 5.0..at, &fields, Some(1.0), Some(true), &periods);
            for (connection, &(first, need)) in (0..).zip(processes) {
                if now % 30 == first {
                    let needed = Some(needed(need, 30));
                    fill.take_report(
                        connection,
                        at,
                        TensorWork {
                            sms: 1,
                            needed,
                            ..TensorWork::default()
                        },
                    );
                }
            }
        }
        fill
    }

    #[track_caller]
    fn assert_half(fill: &MeasuredFill) {
        let known: Vec<_> = fill
            .recent
            .iter()
            .filter_map(|(_, fill)| fill.unwrap().value())
            .collect();
        assert!(
            known.len() >= 2 && known.iter().all(|fill| (fill - 0.5).abs() < 1e-9),
            "{known:?}"
        );
    }

    #[test]
    fn a_burst_is_set_against_its_own_cycles() {
        assert_half(&play(&[(5, |second| {
            if matches!(second, 33 | 34 | 95 | 96) {
                0.4
            } else {
                0.0
            }
        })]));
    }

    #[test]
    fn processes_that_report_at_different_moments_add_up() {
        assert_half(&play(&[(5, |_| 0.1), (20, |_| 0.3)]));
    }
}
