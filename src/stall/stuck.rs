//! Finds the step that does not end: by the probe's log, or else by a GPU that spins.

use std::collections::BTreeMap;

use hopper_protocol::{Overdue, Parallel, StepKind, StepLog, StepReport};

use super::cause::{self, functions};
use super::rank::{LATE_SECONDS, Progress, Rank};
use super::steps::{Step, seconds, steps, unplaced};
use crate::sample::{DeviceId, Event, Field, Periods, Reading, Sample, Sender};
use crate::snapshot::{SlowCause, SlowStep, Stuck, WaitsFor};

/// A step is stuck after this long. If its size lets it take longer, it gets up to the second.
pub const STUCK_SECONDS: f64 = 15.0;
const MAX_PATIENCE_SECONDS: f64 = 120.0;
const PATIENCE_PER_USUAL: f64 = 3.0;
/// A step that is this late when a recording ends counts as slow.
const OVERDUE_SECONDS: f64 = 1.0;
/// A first step gets this long to compile.
const MAX_START_SECONDS: f64 = 900.0;
/// A log has a step that ended this recently, unless the engine waits for requests.
const WORKING_SECONDS: f64 = 1.0;
/// A kernel always runs from this utilization on.
const BUSY: f64 = 0.9;
/// Below this, next to nothing runs, moves or multiplies.
const STILL: f64 = 0.01;

pub struct Watch {
    periods: Periods,
    /// No probe is asked, so its silence says nothing.
    is_paused: bool,
    processes: BTreeMap<u64, Process>,
    gpus: BTreeMap<DeviceId, Activity>,
}

struct Process {
    device: DeviceId,
    /// When its last report with steps came, if it has since sent one without.
    stopped_after: Option<f64>,
    worked_at: Option<f64>,
    parallel: Option<Parallel>,
    log: Option<LastLog>,
    /// The first of the other ranks that has gone.
    gone: Option<Gone>,
}

#[derive(Clone, Copy)]
struct Gone {
    at: f64,
    rank: u32,
    /// It is present if the rank was held up itself.
    progress: Option<Progress>,
}

struct LastLog {
    at: f64,
    end_us: u64,
    rank: Rank,
    /// It had steps, or one under way.
    was_working: bool,
    has_steps: bool,
    begun: Option<u64>,
    overdue: Option<Overdue>,
}

#[derive(Default)]
struct Activity {
    at: f64,
    busy: Option<f64>,
    /// Since then a kernel has run that neither reads DRAM nor multiplies.
    spins_since: Option<f64>,
}

impl Watch {
    pub fn new(periods: Periods) -> Self {
        Self {
            periods,
            is_paused: false,
            processes: BTreeMap::new(),
            gpus: BTreeMap::new(),
        }
    }

    /// The sample's device must be in the inventory.
    pub fn apply(&mut self, sample: &Sample) {
        let at = sample.at;
        match &sample.event {
            &Event::Paused { paused } => {
                self.is_paused = paused;
                self.processes.clear();
            }
            _ if self.is_paused => {}
            Event::Reading(reading) => self.take_reading(reading, at),
            Event::Log { from, log } => self.take_log(from, log, at),
            Event::Steps { from, report } => self.take_report(from, report, at),
            Event::ProbeGone { connection } => self.take_gone(*connection, at),
            _ => {}
        }
    }

    /// Returns the step in which a process is stuck, as far as it has come. A restart would leave no trace of it.
    pub fn unfinished(&self, connection: u64, now: f64) -> Option<(&DeviceId, SlowStep)> {
        let process = self.processes.get(&connection)?;
        let step = self.so_far(process, now, "it never ended")?;
        (step.lost_seconds() >= STUCK_SECONDS).then_some((&process.device, step))
    }

    /// Returns the steps that are long overdue and not yet stuck, each with its process and its last log's time.
    pub fn overdue(&self) -> Vec<(u64, DeviceId, SlowStep, f64)> {
        let each = self.processes.iter().filter_map(|(&connection, process)| {
            let at = process.log.as_ref()?.at;
            let step = self.so_far(process, at, "it had not ended")?;
            (OVERDUE_SECONDS..STUCK_SECONDS)
                .contains(&step.lost_seconds())
                .then(|| (connection, process.device.clone(), step, at))
        });
        each.collect()
    }

    fn so_far(&self, process: &Process, now: f64, remark: &str) -> Option<SlowStep> {
        let log = process.log.as_ref()?;
        let overdue = log.overdue.as_ref()?;
        let step = unplaced(&overdue.step);
        let finding = cause::find(&overdue.evidence, step.duration_us);
        // The ranks are ended together, so only one that had gone by the last log can be the cause.
        let (cause, detail) = match self.behind(process, log.at) {
            Some((rank, false)) if !finding.is_measured => {
                (SlowCause::OtherRank, Some(format!("rank {rank}")))
            }
            _ => (finding.cause, finding.detail),
        };
        let detail = cause::of_hang(detail, &overdue.evidence, overdue.last_launch.as_deref());
        let detail = detail.map(|detail| format!("; {detail}"));
        Some(SlowStep {
            at: seconds(log.end_us.saturating_sub(step.duration_us)),
            seconds: step.seconds() + (now - log.at).max(0.0),
            usual_seconds: seconds(overdue.usual_us?),
            phase: step.phase,
            rows: step.rows,
            rank: (!log.rank.is_alone).then_some(log.rank.number),
            pod_uid: log.rank.pod_uid().cloned(),
            cause,
            detail: Some(format!("{remark}{}", detail.unwrap_or_default())),
        })
    }

    pub fn keep_devices(&mut self, stays: impl Fn(&DeviceId) -> bool) {
        self.gpus.retain(|id, _| stays(id));
        self.processes.retain(|_, process| stays(&process.device));
    }

    /// Returns the step on the device that has been stuck for longest.
    pub fn stuck(&self, device: &DeviceId, now: f64) -> Option<Stuck> {
        let gpu = self.gpus.get(device);
        let gpu = gpu.filter(|gpu| now - gpu.at <= self.periods.reading_ttl());
        let processes = self.processes.values();
        let each = processes
            .filter(|process| process.device == *device)
            .filter_map(|process| match &process.log {
                Some(log) if !self.is_silent(log, now) => self.in_step(process, gpu, now),
                Some(log) => silent(log, gpu, now),
                None => spinning(process, gpu?, now),
            });
        each.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    fn process(&mut self, from: &Sender) -> &mut Process {
        let entry = self.processes.entry(from.connection);
        entry.or_insert_with(|| Process {
            device: from.device.clone(),
            stopped_after: None,
            worked_at: None,
            parallel: None,
            log: None,
            gone: None,
        })
    }

    fn take_log(&mut self, from: &Sender, log: &StepLog, at: f64) {
        let rank = Rank::of(from, log);
        for peer in self.peers_mut(&rank) {
            peer.gone.take_if(|gone| gone.rank == rank.number);
        }
        let patience = self.silence_seconds();
        let process = self.process(from);
        // Steps go on without the other rank, so only its probe has gone.
        let goes_on = !log.steps.is_empty() && log.overdue.is_none();
        (process.gone).take_if(|gone| goes_on && at - gone.at > patience);
        process.log = Some(LastLog {
            at,
            end_us: log.end_us,
            rank,
            was_working: log.overdue.is_some() || is_working(log),
            has_steps: !log.steps.is_empty(),
            begun: log.begun,
            overdue: log.overdue.clone(),
        });
    }

    fn take_gone(&mut self, connection: u64, at: f64) {
        let Some(log) = self.processes.remove(&connection).and_then(|one| one.log) else {
            return;
        };
        let gone = Gone {
            at,
            rank: log.rank.number,
            progress: log.overdue.map(|step| Progress::of(&step.evidence)),
        };
        for peer in self.peers_mut(&log.rank) {
            peer.gone.get_or_insert(gone);
        }
    }

    fn peers_mut(&mut self, rank: &Rank) -> impl Iterator<Item = &mut Process> {
        let all = self.processes.values_mut().filter(|_| !rank.is_alone);
        all.filter(|one| (one.log.as_ref()).is_some_and(|log| rank.works_with(&log.rank)))
    }

    fn take_report(&mut self, from: &Sender, report: &StepReport, at: f64) {
        let patience = self.silence_seconds();
        let process = self.process(from);
        process.parallel = report.engine.as_ref().map(|engine| engine.parallel);
        if !report.kinds.is_empty() {
            process.device.clone_from(&from.device);
            // While a server starts, it may wait in a collective for a rank that is still loading.
            let serves = |kind: &StepKind| kind.forward_pass && kind.steady_steps > 0;
            let has_served = process.worked_at.is_some() || report.kinds.iter().any(serves);
            (process.worked_at, process.stopped_after) = (has_served.then_some(at), None);
        } else if process.device == from.device {
            process.stopped_after = process.worked_at;
        }
        // The process answers, so if its logs have ceased, it is their adapter that has.
        let has_declined = (report.engine.as_ref()).is_some_and(|engine| engine.declined.is_some());
        process
            .log
            .take_if(|log| has_declined || at - log.at > patience);
    }

    fn take_reading(&mut self, reading: &Reading, at: f64) {
        let value = |field| reading.values.get(&field).copied();
        let busy = value(Field::EngineActive).or(value(Field::Utilization));
        let dram = value(Field::DramActive).or(value(Field::MemoryUtilization));
        let spins = busy >= Some(BUSY)
            && dram.is_some_and(|dram| dram < STILL)
            && value(Field::TensorActive) < Some(STILL);
        let gpu = self.gpus.entry(reading.device.clone()).or_default();
        let since = gpu.spins_since.unwrap_or(at - reading.seconds);
        *gpu = Activity {
            at,
            busy,
            spins_since: spins.then_some(since),
        };
    }

    fn is_silent(&self, log: &LastLog, now: f64) -> bool {
        now - log.at > self.silence_seconds()
    }

    fn silence_seconds(&self) -> f64 {
        2.0 * self.periods.log() + LATE_SECONDS
    }

    fn in_step(&self, process: &Process, gpu: Option<&Activity>, now: f64) -> Option<Stuck> {
        let log = process.log.as_ref()?;
        let overdue = log.overdue.as_ref()?;
        let patience = PATIENCE_PER_USUAL * seconds(overdue.usual_us.unwrap_or(0));
        let open_seconds = seconds(overdue.step.duration_us);
        if open_seconds < patience.clamp(STUCK_SECONDS, MAX_PATIENCE_SECONDS) {
            return None;
        }
        let (rank_behind, is_behind) = self.behind(process, now).unzip();
        let busy = gpu.and_then(|gpu| gpu.busy);
        // Another process's work keeps a GPU busy too, so only a spinning one counts.
        let spins = gpu.is_some_and(|gpu| gpu.spins_since.is_some());
        let functions = functions(&overdue.evidence);
        let waits_for = match is_behind {
            Some(false) => WaitsFor::OtherRank,
            _ if overdue.waits_for_gpu => WaitsFor::Gpu,
            Some(true) => WaitsFor::Host,
            None if spins => WaitsFor::Gpu,
            None if busy.is_some_and(|busy| busy < BUSY) => WaitsFor::Host,
            None => WaitsFor::Unknown,
        };
        // An engine that warms up may compile for minutes, and so may its other ranks.
        let is_start_up = overdue.starting
            && open_seconds < MAX_START_SECONDS
            && (waits_for != WaitsFor::Gpu || !log.rank.is_alone);
        (!is_start_up).then(|| Stuck {
            seconds: open_seconds + (now - log.at).max(0.0),
            waits_for,
            rank_behind,
            last_launch: overdue.last_launch.clone(),
            functions,
        })
    }

    /// Returns the rank that is behind, if the ranks differ, and whether it is this one.
    fn behind(&self, process: &Process, now: f64) -> Option<(u32, bool)> {
        let log = process.log.as_ref()?;
        let evidence = &log.overdue.as_ref()?.evidence;
        let own = (log.rank.number, Progress::of(evidence));
        let gone = process.gone.filter(|gone| gone.at <= now);
        if let Some(gone) = gone.filter(|gone| gone.progress.is_none()) {
            return Some((gone.rank, false));
        }
        let logs = self.processes.values().filter_map(|peer| peer.log.as_ref());
        let peers: Vec<_> = logs
            .filter(|peer| log.rank.works_with(&peer.rank))
            .collect();
        let has_not_begun = |peer: &LastLog| {
            let is_in_step = |parallel| log.rank.is_in_step_with(&peer.rank, &parallel);
            !peer.has_steps
                && peer.overdue.is_none()
                && peer.begun < Some(evidence.number)
                && process.parallel.is_some_and(is_in_step)
        };
        let is_absent = |peer: &LastLog| self.is_silent(peer, now) || has_not_begun(peer);
        if let Some(absent) = peers.iter().find(|peer| is_absent(peer)) {
            return Some((absent.rank.number, false));
        }
        let others = peers.iter().filter_map(|peer| {
            let evidence = &peer.overdue.as_ref()?.evidence;
            Some((peer.rank.number, Progress::of(evidence)))
        });
        // A rank that was held up before it went may have given up waiting for another.
        let others = others.chain(gone.and_then(|gone| Some((gone.rank, gone.progress?))));
        let last = others.clone().fold(
            own,
            |last, next| {
                if next.1.is_behind(last.1) { next } else { last }
            },
        );
        let mut all = others.chain([own]);
        all.any(|(_, progress)| last.1.is_behind(progress))
            .then_some((last.0, last.0 == own.0))
            .or(gone.map(|gone| (gone.rank, false)))
    }
}

/// Says whether the engine's last step ended just before the log was made.
fn is_working(log: &StepLog) -> bool {
    let end_us = steps(log).last().map(Step::end_us);
    end_us.is_some_and(|end_us| seconds(log.end_us.saturating_sub(end_us)) < WORKING_SECONDS)
}

/// A process that falls silent amid its steps has been stopped, or its probe hangs in the driver with it.
fn silent(log: &LastLog, gpu: Option<&Activity>, now: f64) -> Option<Stuck> {
    let overdue = log.overdue.as_ref();
    let seconds = now - log.at + overdue.map_or(0.0, |step| seconds(step.step.duration_us));
    let spins = gpu.is_some_and(|gpu| gpu.spins_since.is_some());
    (log.was_working && seconds >= STUCK_SECONDS).then(|| Stuck {
        seconds,
        waits_for: match gpu.and_then(|gpu| gpu.busy) {
            _ if spins => WaitsFor::Gpu,
            Some(..BUSY) => WaitsFor::Host,
            _ => WaitsFor::Unknown,
        },
        rank_behind: None,
        last_launch: overdue.and_then(|step| step.last_launch.clone()),
        functions: overdue.and_then(|step| functions(&step.evidence)),
    })
}

/// Without a log, a process is stuck if its steps have stopped while its GPU spins.
fn spinning(process: &Process, gpu: &Activity, now: f64) -> Option<Stuck> {
    let seconds = now - process.stopped_after?.max(gpu.spins_since?);
    (seconds >= STUCK_SECONDS).then_some(Stuck {
        seconds,
        waits_for: WaitsFor::Gpu,
        rank_behind: None,
        last_launch: None,
        functions: None,
    })
}
