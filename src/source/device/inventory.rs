//! This module tracks every GPU seen since the start, and how each is doing. It sends the inventory
//! and statuses as they change.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::access::check_access;
use crate::sample::{DeviceId, Event, Gpu, Health, Source};
use crate::source::Context;

/// A restart is asked for after this many failures in a row to open a library that once worked.
const MAX_FAILED_OPENS: u32 = 2;

pub struct Inventory {
    context: Context,
    source: Source,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The GPUs are indexed by UUID. A lost GPU stays, so that it shows as down.
    gpus: BTreeMap<String, Gpu>,
    health: BTreeMap<String, Health>,
    /// No known GPU can be blamed for this problem.
    unattributed: Option<Health>,
    failed_opens: u32,
    sent_gpus: Vec<Gpu>,
    sent_health: BTreeMap<Option<DeviceId>, Health>,
}

impl Inventory {
    pub fn new(context: Context, source: Source) -> Self {
        Self {
            context,
            source,
            state: Mutex::default(),
        }
    }

    /// Adds or updates one of the `listed` GPUs that the driver has now. [`Self::publish`] sends it.
    pub fn register(&self, mut gpu: Gpu, listed: usize) {
        let mut state = self.state();
        if state.gpus.is_empty() {
            state.unattributed = None;
        }
        let replaced = |known: &Gpu| gpu.pci_bus_id.is_some() && known.pci_bus_id == gpu.pci_bus_id;
        state
            .gpus
            .retain(|uuid, known| *uuid == gpu.uuid || !replaced(known));
        // The driver closes the gap that a lost GPU leaves. The others keep their labels.
        if let Some(known) = state
            .gpus
            .get(&gpu.uuid)
            .filter(|_| listed < state.gpus.len())
        {
            gpu.index = known.index;
        }
        state.gpus.insert(gpu.uuid.clone(), gpu);
    }

    pub fn publish(&self) {
        self.change(|_| {});
    }

    pub fn uuids(&self) -> Vec<String> {
        self.state().gpus.keys().cloned().collect()
    }

    /// Returns the most rounds between attempts to reopen the library. That interrupts the GPUs
    /// that work, so it may get rare while there are any.
    pub fn max_backoff_rounds(&self) -> u32 {
        if self.has_working_gpu() {
            u32::MAX
        } else {
            super::SLOW_ROUNDS
        }
    }

    pub fn has_working_gpu(&self) -> bool {
        self.state().health.values().any(Health::is_up)
    }

    /// Takes the outcome of opening the library in this process. A driver that is away comes back by
    /// itself. One that is there and refuses a process that it once served needs a new process.
    pub fn note_open(&self, failure: Option<&Health>) {
        let is_refused = failure.is_some_and(|health| {
            matches!(health, Health::Broken { .. }) || check_access().is_err()
        });
        let mut state = self.state();
        state.failed_opens = if is_refused {
            state.failed_opens.saturating_add(1)
        } else {
            0
        };
        let is_stuck = state.failed_opens >= MAX_FAILED_OPENS && !state.gpus.is_empty();
        let fault = is_stuck.then_some("the GPUs can no longer be opened by this process");
        self.context.set_needs_restart(self.source, fault);
    }

    pub fn set(&self, uuid: &str, health: Health) {
        if self.state().health.get(uuid) != Some(&health) {
            self.change(|state| drop(state.health.insert(uuid.into(), health)));
        }
    }

    pub fn set_unattributed(&self, health: Option<Health>) {
        if self.state().unattributed != health {
            self.change(|state| state.unattributed = health);
        }
    }

    /// The source as a whole does not work. What was there once is broken, not absent.
    pub fn fail(&self, health: Health) {
        self.change(|state| {
            let health = match health {
                Health::Absent { reason, remedy } if !state.gpus.is_empty() => {
                    Health::Broken { reason, remedy }
                }
                other => other,
            };
            state.health = state
                .gpus
                .keys()
                .map(|uuid| (uuid.clone(), health.clone()))
                .collect();
            state.unattributed = state.gpus.is_empty().then_some(health);
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        let mut gpus: Vec<Gpu> = state.gpus.values().cloned().collect();
        gpus.sort_by_key(|gpu| gpu.index);
        if gpus != state.sent_gpus {
            self.context.send(Event::Inventory { gpus: gpus.clone() });
        }
        let statuses = state.statuses(&gpus);
        for (device, health) in statuses.iter().rev() {
            if state.sent_health.get(device) != Some(health) {
                self.context
                    .status(self.source, device.as_ref(), health.clone());
            }
        }
        state.sent_gpus = gpus;
        state.sent_health = statuses;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn statuses(&self, gpus: &[Gpu]) -> BTreeMap<Option<DeviceId>, Health> {
        let judged: Vec<_> = gpus
            .iter()
            .filter_map(|gpu| Some((gpu, self.health.get(&gpu.uuid)?)))
            .collect();
        let devices = judged
            .iter()
            .flat_map(|&(gpu, health)| gpu.devices().map(|id| (Some(id), health.clone())));
        devices
            .chain(self.overall(&judged).map(|health| (None, health)))
            .collect()
    }

    fn overall(&self, judged: &[(&Gpu, &Health)]) -> Option<Health> {
        let worst = judged
            .iter()
            .min_by_key(|(_, health)| (health.is_up(), **health == Health::Up));
        let Some(&(gpu, worst)) = worst else {
            return self.unattributed.clone();
        };
        if !judged.iter().any(|(_, health)| health.is_up()) {
            return Some(worst.clone());
        }
        Some(
            match (
                worst.problem(),
                self.unattributed.as_ref().and_then(Health::problem),
            ) {
                (Some(_), _) if judged.iter().all(|&(_, health)| health == worst) => worst.clone(),
                (Some((reason, remedy)), _) => {
                    Health::degraded(format!("GPU {}: {reason}", gpu.index), remedy)
                }
                (None, Some((reason, remedy))) => Health::degraded(reason, remedy),
                (None, None) => Health::Up,
            },
        )
    }
}
