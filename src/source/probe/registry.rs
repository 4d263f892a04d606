//! This module tracks the connected probes, through which other sources ask for windows.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hopper_protocol::Request;

use super::peer::Peer;
use crate::sample::{DeviceId, Event};

/// A process needs one. The second covers a reconnection.
const MAX_PER_PROCESS: usize = 2;
/// One pod may take this part of all connections.
const POD_SHARE: usize = 4;

#[derive(Clone, Default)]
pub struct Probes(Arc<Mutex<BTreeMap<u64, Link>>>);

struct Link {
    peer: Peer,
    jobs: SyncSender<Job>,
    devices: BTreeMap<DeviceId, DeviceUsage>,
}

/// This struct holds a process's part in a device, as of its last window.
pub struct DeviceUsage {
    /// This is the probe's name for the device.
    pub uuid: String,
    /// The process ran kernels there.
    pub busy: bool,
}

pub struct Job {
    pub request: Request,
    pub answer: SyncSender<Answer>,
}

/// This struct holds what a probe sent for one request, checked.
#[derive(Default)]
pub struct Answer {
    pub events: Vec<Event>,
    pub failures: Vec<(DeviceId, String)>,
}

/// An entry is a connection's place in the registry, until it is dropped.
pub struct Entry {
    pub id: u64,
    pub jobs: Receiver<Job>,
    probes: Probes,
}

impl Probes {
    pub fn can_ask(&self, device: &DeviceId) -> bool {
        only_user(&self.lock(), device).is_ok()
    }

    /// Asks the one process that runs kernels on the device.
    pub fn ask(
        &self,
        device: &DeviceId,
        request: impl FnOnce(String) -> Request,
    ) -> Result<Receiver<Answer>, &'static str> {
        let links = self.lock();
        let (link, used) = only_user(&links, device)?;
        let (answer, receiver) = mpsc::sync_channel(1);
        link.jobs
            .try_send(Job {
                request: request(used.uuid.clone()),
                answer,
            })
            .map_err(|_| "the probe is busy")?;
        Ok(receiver)
    }

    pub(super) fn admit(&self, id: u64, peer: &Peer, max_connections: usize) -> Option<Entry> {
        let mut links = self.lock();
        let alike =
            |same: &dyn Fn(&Peer) -> bool| links.values().filter(|link| same(&link.peer)).count();
        let of_process = alike(&|other| other.pid.is_some() && other.pid == peer.pid);
        let of_pod = alike(&|other| other.pod_uid.is_some() && other.pod_uid == peer.pod_uid);
        if links.len() >= max_connections
            || of_process >= MAX_PER_PROCESS
            || of_pod >= max_connections.div_ceil(POD_SHARE)
        {
            return None;
        }
        let (sender, jobs) = mpsc::sync_channel(1);
        links.insert(
            id,
            Link {
                peer: peer.clone(),
                jobs: sender,
                devices: BTreeMap::new(),
            },
        );
        Some(Entry {
            id,
            jobs,
            probes: self.clone(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Link>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// With several busy processes, the device's counters would mix their work.
fn only_user<'a>(
    links: &'a BTreeMap<u64, Link>,
    device: &DeviceId,
) -> Result<(&'a Link, &'a DeviceUsage), &'static str> {
    let mut busy = links
        .values()
        .filter_map(|link| Some((link, link.devices.get(device).filter(|used| used.busy)?)));
    match (busy.next(), busy.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err("no process with the probe ran kernels here in its last window"),
        _ => Err("several processes share this GPU"),
    }
}

impl Entry {
    pub fn note(&self, device: DeviceId, used: DeviceUsage) {
        if let Some(link) = self.probes.lock().get_mut(&self.id) {
            link.devices.insert(device, used);
        }
    }

    /// Leaves the registry, and names the devices that have no probe now.
    pub fn leave(self) -> Vec<DeviceId> {
        let mut links = self.probes.lock();
        let own = links
            .remove(&self.id)
            .map(|link| link.devices)
            .unwrap_or_default();
        own.into_keys()
            .filter(|device| {
                links
                    .values()
                    .all(|link| !link.devices.contains_key(device))
            })
            .collect()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.probes.lock().remove(&self.id);
    }
}
