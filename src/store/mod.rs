//! This module folds samples into bounded state, and takes snapshots of it. It has no clock and
//! does no I/O, so live data and a recording give the same answers.

mod analysis;
mod device;
mod expiring;
mod fill;
mod range;
mod readings;
mod recent_holders;
mod sharing;
mod span;
mod stalls;
mod traces;
mod windows;

use std::collections::BTreeMap;

pub use self::analysis::Analysis;
use self::device::{DeviceState, IngestResult};
use self::expiring::Expiring;
use self::recent_holders::RecentHolders;
use self::sharing::Probed;
use self::stalls::StallState;
pub(crate) use self::traces::pod_of;
use self::windows::LastWindows;
use crate::card::Peaks;
use crate::replica::{Members, replicas};
use crate::sample::{
    DeviceId, Event, Gpu, Health, Holder, Periods, Rejection, Sample, Sender, Source,
};
use crate::snapshot::{Device, Snapshot};
use crate::step::TraceViews;
use crate::verdict::{Said, answer};

/// A device refuses a longer window.
const MAX_WINDOW_SECONDS: f64 = 86_400.0;

pub struct Store {
    periods: Periods,
    replay: bool,
    paused: bool,
    gpus: Vec<Gpu>,
    devices: BTreeMap<DeviceId, DeviceState>,
    windows: BTreeMap<DeviceId, LastWindows>,
    stalls: StallState,
    statuses: BTreeMap<Source, Health>,
    holders: Expiring<Vec<Holder>>,
    recent_holders: RecentHolders,
    pub(crate) members: Members,
    probed: Probed,
    rejected: BTreeMap<Source, BTreeMap<Rejection, u64>>,
}

impl Store {
    pub fn new(periods: Periods, replay: bool) -> Self {
        Self {
            periods,
            replay,
            paused: false,
            gpus: Vec::new(),
            devices: BTreeMap::new(),
            windows: BTreeMap::new(),
            stalls: StallState::new(periods),
            statuses: BTreeMap::new(),
            holders: Expiring::default(),
            recent_holders: RecentHolders::default(),
            members: Members::default(),
            probed: Probed::default(),
            rejected: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, sample: &Sample) {
        self.apply_analyzed(sample, Analysis::of(&sample.event));
    }

    /// `analysis` is that of the sample's event.
    pub fn apply_analyzed(&mut self, sample: &Sample, analysis: Option<Analysis>) {
        let at = sample.at;
        let periods = self.periods;
        self.stalls.apply(sample);
        match &sample.event {
            Event::Inventory { gpus } => self.take_inventory(gpus),
            Event::Reading(reading) => {
                let gpu = self.gpus.iter().find(|gpu| gpu.uuid == reading.device.uuid);
                let busy_clock = gpu.and_then(|gpu| Peaks::named(gpu.name.as_deref()?)?.busy_clock);
                let alone = (self.probed)
                    .are_alone(reading, self.holders.get(at).map_or(&[], Vec::as_slice));
                self.on_device(reading.source, &reading.device, |state| {
                    state.take_reading(reading, at, &periods, busy_clock, alone)
                });
                self.remember_answer(&reading.device, at);
            }
            Event::Xid {
                uuid,
                code,
                unix_seconds,
            } => {
                let source = if self.statuses.contains_key(&Source::Dcgm) {
                    Source::Dcgm
                } else {
                    Source::Nvml
                };
                self.on_device(source, &DeviceId::gpu(uuid), |state| {
                    state.take_xid(*code, *unix_seconds)
                });
            }
            Event::Counters(window) => {
                let device = DeviceId::gpu(&window.uuid);
                self.note_window(Source::Counters, &device, at, window.seconds);
                self.on_device(Source::Counters, &device, |state| {
                    state.take_counters(window, at, &periods)
                });
            }
            Event::Trace { .. }
            | Event::Steps { .. }
            | Event::Range { .. }
            | Event::RoleCounters { .. } => {
                if let Some(analysis) = analysis {
                    self.take_analysis(analysis, at);
                }
            }
            Event::Log { .. } => {}
            Event::ProbeGone { connection } => {
                self.members.note_gone(*connection);
                self.probed.forget(*connection);
                (self.devices.values_mut())
                    .for_each(|state| state.fill.forget_process(*connection, at));
                self.devices
                    .values_mut()
                    .for_each(|state| state.traces.forget_process(*connection));
            }
            Event::Pods { holders } => {
                self.holders
                    .set(holders.clone(), at + periods.reading_ttl());
                let recent = self.recent_holders.with(holders, at);
                self.devices
                    .iter_mut()
                    .for_each(|(id, state)| state.traces.keep_pods(id, &recent));
            }
            Event::Status {
                source,
                device,
                health,
            } => self.take_status(*source, device.as_ref(), health, at),
            Event::Rejected { source, reason } => self.reject(*source, *reason),
            Event::Paused { paused } => self.paused = *paused,
        }
    }

    pub fn snapshot(&self, now: f64) -> Snapshot {
        let holders = self.holders.get(now).map_or(&[][..], Vec::as_slice);
        let gpus: Vec<_> = self
            .gpus
            .iter()
            .flat_map(|gpu| self.devices_of(gpu, holders, now))
            .collect();
        let mut sources = self.statuses.clone();
        for (&source, health) in &mut sources {
            let mut on_devices = gpus.iter().filter_map(|device| device.sources.get(&source));
            if let Some(best) = on_devices
                .clone()
                .find(|health| health.is_up())
                .or_else(|| on_devices.next())
            {
                health.clone_from(best);
            }
        }
        Snapshot {
            version: env!("CARGO_PKG_VERSION").into(),
            replay: self.replay,
            paused: self.paused,
            sources,
            replicas: replicas(&self.members, &gpus, Some(now)),
            gpus,
            rejected: self.rejected.clone(),
            ..Snapshot::default()
        }
    }

    pub(crate) fn periods(&self) -> Periods {
        self.periods
    }

    /// Gives the devices the slow steps of all the samples, in place of the recent ones.
    pub(crate) fn summarize_stalls(&mut self, devices: &mut [Device]) {
        self.stalls.summarize(devices);
    }

    pub(crate) fn has_device(&self, id: &DeviceId) -> bool {
        self.devices.contains_key(id)
    }

    /// Returns one device as a snapshot has it, without the cost of the others.
    pub(crate) fn device(&self, id: &DeviceId, now: f64) -> Option<Device> {
        let holders = self.holders.get(now).map_or(&[][..], Vec::as_slice);
        let gpu = self.gpus.iter().find(|gpu| gpu.uuid == id.uuid)?;
        Some(self.device_of(gpu, id, holders, now)?.0)
    }

    /// Returns when a snapshot next changes without a sample. Role and range values, which stand
    /// for minutes, are left to the snapshots that come anyway.
    pub fn next_expiry(&self, now: f64) -> Option<f64> {
        self.devices
            .values()
            .flat_map(|state| state.expiries(now))
            .chain(self.holders.until(now))
            .min_by(f64::total_cmp)
    }

    fn devices_of<'a>(
        &'a self,
        gpu: &'a Gpu,
        holders: &'a [Holder],
        now: f64,
    ) -> impl Iterator<Item = Device> + 'a {
        gpu.devices()
            .filter_map(move |id| Some(self.device_of(gpu, &id, holders, now)?.0))
    }

    fn device_of(
        &self,
        gpu: &Gpu,
        id: &DeviceId,
        holders: &[Holder],
        now: f64,
    ) -> Option<(Device, Said)> {
        let state = self.devices.get(id)?;
        let mut device = state.snapshot(id, holders, now, &self.periods);
        device.gpu = gpu.clone();
        device.instance = gpu
            .instances
            .iter()
            .find(|instance| Some(instance.id) == id.instance)
            .cloned();
        device.sources = self
            .statuses
            .iter()
            .map(|(&source, node)| (source, self.health(source, node, state, now)))
            .collect();
        self.stalls.describe(id, &mut device, now);
        device.withhold_doubted_fill();
        let said = answer(&mut device, &state.said);
        if let Some(windows) = self.windows.get(id) {
            device.windows = windows.of(&device, !state.is_overdue(Source::Counters, now), now);
        }
        Some((device, said))
    }

    /// This follows the samples and not the snapshots, so that a replay answers alike at any speed.
    fn remember_answer(&mut self, id: &DeviceId, now: f64) {
        let gpu = self.gpus.iter().find(|gpu| gpu.uuid == id.uuid);
        let answered = gpu.and_then(|gpu| self.device_of(gpu, id, &[], now));
        if let Some(((_, said), state)) = answered.zip(self.devices.get_mut(id)) {
            state.said = said;
        }
    }

    fn health(&self, source: Source, node: &Health, state: &DeviceState, now: f64) -> Health {
        if self.paused && source != Source::Kubelet {
            return Health::absent(
                "the daemon is paused",
                "run `hopper-exporter resume`, or wait for the pause to expire",
            );
        }
        let health = state
            .statuses
            .get(&source)
            .and_then(|own| own.get(now))
            .unwrap_or(node);
        if health.is_up() && state.is_overdue(source, now) {
            return Health::broken(
                "its last sample is overdue",
                "look for a hung driver call or process in the daemon's log and in dmesg",
            );
        }
        let in_doubt = state.fill.in_doubt();
        if health.is_up() && source == Source::Probe && !in_doubt.is_empty() {
            return Health::degraded(
                format!(
                    "the tensor counters contradict the computed fill, so it is withheld; the kernels in doubt are {}",
                    in_doubt.join("; ")
                ),
                "use the measured fill, and report these kernels with a recording",
            );
        }
        health.clone()
    }

    fn take_analysis(&mut self, analysis: Analysis, at: f64) {
        let periods = self.periods;
        match analysis {
            Analysis::Trace { from, views } => self.take_trace(&from, *views, at),
            Analysis::Range { device, pass } => {
                self.note_window(Source::Range, &device, at, pass.seconds);
                self.on_device(Source::Range, &device, |state| {
                    state.take_range(pass, at, &periods)
                });
            }
            Analysis::Roles { device, roles } => {
                self.on_device(Source::Counters, &device, |state| {
                    state.take_roles(roles, at, &periods)
                });
            }
        }
    }

    fn take_trace(&mut self, from: &Sender, mut views: TraceViews, at: f64) {
        if self.has_device(&from.device) {
            self.probed.note(from);
        }
        let pod = traces::pod_of(from, self.holders.get(at).map_or(&[], Vec::as_slice));
        let periods = self.periods;
        let is_taken = self.has_device(&from.device) && views.totals.is_possible();
        if let Some(rank) = views.rank.take().filter(|_| is_taken) {
            (self.members).take(from, pod.clone(), rank, at, periods.trace_ttl());
        }
        self.on_device(Source::Probe, &from.device, |state| {
            state.take_trace(from, pod, views, at, &periods)
        });
    }

    fn take_inventory(&mut self, gpus: &[Gpu]) {
        // A device listed twice would give each of its series twice.
        self.gpus.clear();
        let mut old = std::mem::take(&mut self.devices);
        for gpu in gpus {
            if self.devices.contains_key(&DeviceId::gpu(&gpu.uuid)) {
                continue;
            }
            let mut gpu = gpu.clone();
            gpu.instances.sort_by_key(|instance| instance.id);
            gpu.instances.dedup_by_key(|instance| instance.id);
            self.devices.extend(
                gpu.devices()
                    .map(|id| (id.clone(), old.remove(&id).unwrap_or_default())),
            );
            self.gpus.push(gpu);
        }
        self.windows.retain(|id, _| self.devices.contains_key(id));
    }

    fn take_status(&mut self, source: Source, device: Option<&DeviceId>, health: &Health, at: f64) {
        // Nothing follows up on a range window, so its outcome goes with its values.
        let until = at
            + if source == Source::Range {
                self.periods.range_ttl()
            } else {
                f64::INFINITY
            };
        let before = match device.map(|id| self.devices.get_mut(id)) {
            None => self.statuses.insert(source, health.clone()),
            Some(Some(state)) => state
                .statuses
                .insert(source, Expiring::new(health.clone(), until))
                .and_then(|before| before.get(at).cloned()),
            Some(None) => return,
        };
        let changed = before.as_ref() != Some(health);
        self.statuses
            .entry(source)
            .or_insert_with(|| health.clone());
        if changed && !self.replay {
            let uuid = device.map(|id| id.uuid.as_str());
            let instance = device.and_then(|id| id.instance);
            let state: &str = health.into();
            match (health, health.problem()) {
                (_, None) => tracing::info!(%source, uuid, instance, "source is up"),
                (Health::Absent { .. }, Some((reason, remedy))) => {
                    tracing::info!(%source, uuid, instance, reason, remedy, "source is {state}")
                }
                (_, Some((reason, remedy))) => {
                    tracing::warn!(%source, uuid, instance, reason, remedy, "source is {state}")
                }
            }
        }
    }

    /// A window is noted even if some of its values are refused, since the others are served.
    fn note_window(&mut self, source: Source, id: &DeviceId, at: f64, seconds: f64) {
        if self.has_device(id) && (0.0..=MAX_WINDOW_SECONDS).contains(&seconds) {
            let windows = self.windows.entry(id.clone()).or_default();
            windows.note(source, at, seconds);
        }
    }

    /// A sample for a device that has left the inventory is dropped.
    fn on_device(
        &mut self,
        source: Source,
        id: &DeviceId,
        take: impl FnOnce(&mut DeviceState) -> IngestResult,
    ) {
        if let Some(Err(reason)) = self.devices.get_mut(id).map(take) {
            self.reject(source, reason);
        }
    }

    fn reject(&mut self, source: Source, reason: Rejection) {
        *self
            .rejected
            .entry(source)
            .or_default()
            .entry(reason)
            .or_default() += 1;
    }
}
