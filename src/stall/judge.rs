//! Gives each slow step its cause. A step that may have waited for another rank, or for lowered clocks,
//! is held until those have had their say.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use hopper_protocol::{MAX_SLOW_STEPS, StepLog};

use super::cause;
use super::rank::{LATE_SECONDS, Progress, Rank};
use super::steps::{Step, seconds, steps};
use super::stuck::STUCK_SECONDS;
use crate::sample::{Event, Field, Periods, Reading, Sample, Sender};
use crate::snapshot::{SlowCause, SlowStep};

/// The other ranks' logs and the next reading come within this many periods of a log.
const HOLD_PERIODS: f64 = 2.0;
/// Dense GEMMs at the power limit keep more of their clock than this.
const LOWERED_CLOCK: f64 = 0.55;
const MAX_GPUS: usize = 1024;

pub struct Judged {
    pub from: Sender,
    /// When its log came.
    pub at: f64,
    pub step: SlowStep,
}

pub struct Judge {
    hold_seconds: f64,
    reading_seconds: f64,
    processes: BTreeMap<u64, Process>,
    /// For each process whose last log had an overdue step, that step's number and last launch.
    launches: BTreeMap<u64, (u64, String)>,
    clocks: BTreeMap<String, Clocks>,
}

struct Process {
    from: Sender,
    rank: Rank,
    /// Oldest first. Those that have a cause stay a while, for the other ranks.
    cases: VecDeque<Case>,
    /// So many of them, from the oldest on, have been given out.
    closed: usize,
}

struct Case {
    /// When its log came.
    at: f64,
    span_us: Range<u64>,
    progress: Progress,
    is_measured: bool,
    waited_for_gpu: bool,
    step: SlowStep,
}

#[derive(Default)]
struct Clocks {
    /// The driver's total of the time in which hardware has slowed the GPU down.
    braked_seconds: Option<f64>,
    lowered_at: Option<f64>,
}

impl Judge {
    pub fn new(periods: &Periods) -> Self {
        Self {
            hold_seconds: HOLD_PERIODS * periods.log() + LATE_SECONDS,
            reading_seconds: periods.reading_ttl(),
            processes: BTreeMap::new(),
            launches: BTreeMap::new(),
            clocks: BTreeMap::new(),
        }
    }

    /// Returns the slow steps whose cause is known by the time of this sample.
    pub fn apply(&mut self, sample: &Sample) -> Vec<Judged> {
        match &sample.event {
            Event::Log { from, log } => self.take_log(from, log, sample.at),
            Event::Reading(reading) => self.take_reading(reading, sample.at),
            Event::ProbeGone { connection } => _ = self.launches.remove(connection),
            _ => return Vec::new(),
        }
        self.close_until(sample.at)
    }

    /// Returns the steps that are still held, at the end of a recording.
    pub fn finish(&mut self) -> Vec<Judged> {
        self.close_until(f64::INFINITY)
    }

    fn take_log(&mut self, from: &Sender, log: &StepLog, at: f64) {
        let launch = self.launches.remove(&from.connection);
        if let Some(overdue) = &log.overdue
            && let Some(name) = overdue.last_launch.clone()
        {
            (self.launches).insert(from.connection, (overdue.evidence.number, name));
        }
        if log.slow.is_empty() {
            return;
        }
        let process = self.processes.entry(from.connection).or_insert(Process {
            from: from.clone(),
            rank: Rank::of(from, log),
            cases: VecDeque::new(),
            closed: 0,
        });
        let rank = (!process.rank.is_alone).then_some(log.rank);
        let cases = steps(log)
            .into_iter()
            .filter_map(|step| Case::of(step, from, rank, launch.as_ref(), at));
        process.cases.extend(cases);
    }

    fn take_reading(&mut self, reading: &Reading, at: f64) {
        if reading.device.instance.is_some() || self.clocks.len() > MAX_GPUS {
            return;
        }
        let value = |field| reading.values.get(&field).copied();
        let clocks = self.clocks.entry(reading.device.uuid.clone()).or_default();
        let brakes = [
            Field::ThrottleHardwareThermal,
            Field::ThrottleHardwarePowerBrake,
        ];
        let braked = brakes.into_iter().filter_map(value).reduce(|a, b| a + b);
        let before = std::mem::replace(&mut clocks.braked_seconds, braked);
        // An idle GPU lowers its clock by itself.
        let is_low = value(Field::SmClock)
            .zip(value(Field::MaxSmClock))
            .is_some_and(|(clock, max)| clock < LOWERED_CLOCK * max)
            && value(Field::Utilization) >= Some(0.5);
        if is_low || before.is_some() && braked > before {
            clocks.lowered_at = Some(at);
        }
    }

    fn close_until(&mut self, now: f64) -> Vec<Judged> {
        let mut judged = Vec::new();
        let mut closed = Vec::new();
        for process in self.processes.values() {
            // A process that floods the daemon has its oldest steps closed early.
            let excess = process.cases.len().saturating_sub(MAX_SLOW_STEPS);
            let is_due = |&(index, case): &(usize, &Case)| {
                let is_plain = process.rank.is_alone && !case.waited_for_gpu;
                case.is_measured || is_plain || index < excess || now >= case.at + self.hold_seconds
            };
            let open = process.cases.iter().enumerate().skip(process.closed);
            let before = judged.len();
            judged.extend(open.take_while(is_due).map(|(_, case)| Judged {
                from: process.from.clone(),
                at: case.at,
                step: self.decide(process, case),
            }));
            closed.push(process.closed + judged.len() - before);
        }
        for (process, closed) in self.processes.values_mut().zip(closed) {
            let excess = process.cases.len().saturating_sub(MAX_SLOW_STEPS);
            let old =
                (process.cases).partition_point(|case| case.at + 2.0 * self.hold_seconds < now);
            let gone = old.max(excess).min(closed);
            process.cases.drain(..gone);
            process.closed = closed - gone;
        }
        self.processes
            .retain(|_, process| !process.cases.is_empty());
        judged
    }

    fn decide(&self, process: &Process, case: &Case) -> SlowStep {
        let with = |cause, detail| SlowStep {
            cause,
            detail,
            ..case.step.clone()
        };
        if case.is_measured {
            return case.step.clone();
        }
        if let Some((rank, other)) = self.held_up_by(process, case) {
            let detail = match other.step.cause {
                SlowCause::Unknown => format!("rank {rank}"),
                cause => format!("rank {rank}: {cause}"),
            };
            return with(SlowCause::OtherRank, Some(detail));
        }
        let clocks = self.clocks.get(&process.from.device.uuid);
        let lowered_at = clocks.and_then(|clocks| clocks.lowered_at);
        if case.waited_for_gpu && lowered_at >= Some(case.at - self.reading_seconds) {
            return with(SlowCause::Clocks, None);
        }
        case.step.clone()
    }

    /// Finds the rank whose own slow step, at the same time, is the likeliest origin of this one.
    fn held_up_by(&self, process: &Process, case: &Case) -> Option<(u32, &Case)> {
        let peers = self.processes.values();
        let peers = peers.filter(|peer| process.rank.works_with(&peer.rank));
        let each = peers.flat_map(|peer| {
            let cases = &peer.cases;
            let first = cases.partition_point(|other| other.span_us.end <= case.span_us.start);
            // A step that is covered to half has few others beside it.
            let others = cases.range(first..).take(4);
            others.map(|other| (peer.rank.number, other))
        });
        each.filter(|(_, other)| other.covers(case) && other.holds_up(case))
            .reduce(|first, next| {
                if next.1.holds_up(first.1) {
                    next
                } else {
                    first
                }
            })
    }
}

impl Case {
    fn of(
        step: Step,
        from: &Sender,
        rank: Option<u32>,
        launch: Option<&(u64, String)>,
        at: f64,
    ) -> Option<Self> {
        let mark = step.slow?;
        let lost_us = step.duration_us.saturating_sub(mark.usual_us);
        let finding = cause::find(&mark.evidence, lost_us);
        let launch = launch.filter(|(number, _)| *number == mark.evidence.number);
        let detail = match seconds(lost_us) {
            STUCK_SECONDS.. => cause::of_hang(
                finding.detail,
                &mark.evidence,
                launch.map(|(_, name)| &**name),
            ),
            _ => finding.detail,
        };
        Some(Self {
            at,
            span_us: step.start_us..step.end_us(),
            progress: Progress::of(&mark.evidence),
            is_measured: finding.is_measured,
            waited_for_gpu: finding.waited_for_gpu,
            step: SlowStep {
                at: seconds(step.start_us),
                seconds: step.seconds(),
                usual_seconds: step.usual_seconds(),
                phase: step.phase,
                rows: step.rows,
                rank,
                pod_uid: from.pod_uid.clone(),
                cause: finding.cause,
                detail,
            },
        })
    }

    fn covers(&self, other: &Self) -> bool {
        let start = self.span_us.start.max(other.span_us.start);
        let end = self.span_us.end.min(other.span_us.end);
        seconds(end.saturating_sub(start)) >= other.step.lost_seconds() / 2.0
    }

    /// A rank that waits for its GPU waits in a collective. Otherwise the one that is behind leads.
    fn holds_up(&self, other: &Self) -> bool {
        let own = (self.is_measured, !self.waited_for_gpu);
        let others = (other.is_measured, !other.waited_for_gpu);
        match other.progress.is_behind(self.progress) {
            true => self.is_measured && !other.is_measured,
            false => own > others || own == others && self.progress.is_behind(other.progress),
        }
    }
}
