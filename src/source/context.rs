//! This module holds what every source is given: the settings, the gate, the way to the store, and
//! the node's GPUs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc;

use super::Gate;
use crate::sample::{DeviceId, Event, Field, Gpu, Health, Rejection, Sample, Source};
use crate::settings::Settings;

/// The queue has room for several rounds of a node with 56 MIG instances.
const QUEUE_CAPACITY: usize = 1024;

#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub gate: Gate,
    started: Instant,
    samples: mpsc::Sender<Sample>,
    node: Arc<Mutex<Node>>,
}

/// This struct holds what sources need to know of each other's findings.
#[derive(Default)]
struct Node {
    gpus: Vec<Gpu>,
    uses: HashMap<DeviceId, DeviceUsage>,
}

/// The usage comes from a device's last reading.
struct DeviceUsage {
    pids: Vec<u32>,
    sm_active: Option<f64>,
}

impl Context {
    pub fn new(settings: Arc<Settings>) -> (Self, mpsc::Receiver<Sample>) {
        let (samples, receiver) = mpsc::channel(QUEUE_CAPACITY);
        (
            Self {
                settings,
                gate: Gate::default(),
                started: Instant::now(),
                samples,
                node: Arc::default(),
            },
            receiver,
        )
    }

    /// This never blocks, so it serves threads and tasks alike.
    pub fn send(&self, event: Event) {
        match &event {
            Event::Inventory { gpus } => {
                let mut node = self.node();
                node.gpus.clone_from(gpus);
                node.uses.retain(|device, _| {
                    gpus.iter()
                        .flat_map(Gpu::devices)
                        .any(|known| known == *device)
                });
            }
            Event::Reading(reading) => {
                let pids = reading.pids.clone().unwrap_or_default();
                let sm_active = reading.values.get(&Field::SmActive).copied();
                self.node()
                    .uses
                    .insert(reading.device.clone(), DeviceUsage { pids, sm_active });
            }
            _ => {}
        }
        if let Err(mpsc::error::TrySendError::Full(_)) = self.samples.try_send(Sample {
            at: self.now(),
            event,
        }) {
            tracing::warn!("a sample was dropped: the store is behind");
        }
    }

    /// A status stands until the next. The store logs changes, so repeating one costs nothing.
    pub fn status(&self, source: Source, device: Option<&DeviceId>, health: Health) {
        self.send(Event::Status {
            source,
            device: device.cloned(),
            health,
        });
    }

    pub fn reject(&self, source: Source, reason: Rejection) {
        self.send(Event::Rejected { source, reason });
    }

    /// Returns the time that a sample sent now would carry.
    pub fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Returns the last inventory, which is empty until NVML or DCGM has sent one.
    pub fn gpus(&self) -> Vec<Gpu> {
        self.node().gpus.clone()
    }

    /// Returns whether the driver listed this process on the device at its last reading.
    pub fn runs_on(&self, pid: u32, device: &DeviceId) -> bool {
        self.node()
            .uses
            .get(device)
            .is_some_and(|used| used.pids.contains(&pid))
    }

    /// Returns the SM activity at the device's last reading.
    pub fn sm_active(&self, device: &DeviceId) -> Option<f64> {
        self.node().uses.get(device)?.sm_active
    }

    fn node(&self) -> MutexGuard<'_, Node> {
        self.node.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
