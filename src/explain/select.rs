//! This module decides which devices are shown in full.

use super::content::key;
use crate::recording::NoSuchPod;
use crate::sample::{Pod, Source};
use crate::snapshot::{Device, SlowCause, Snapshot, State, WaitsFor};

/// A smaller loss is no incident, and must not move the page from one GPU to another.
const NOTABLE_SECONDS: f64 = 0.25;

#[derive(Debug, thiserror::Error)]
#[error("there is no GPU `{wanted}`; known: {known}")]
pub struct NoSuchGpu {
    wanted: String,
    known: String,
}

/// Finds devices by `all`, an index, `index/instance` or a UUID.
pub fn named<'a>(snapshot: &'a Snapshot, wanted: &str) -> Result<Vec<&'a Device>, NoSuchGpu> {
    let is_wanted = |device: &&Device| {
        wanted == "all"
            || wanted == key(device)
            || device.gpu.device_named(wanted) == Some(device.id())
    };
    let found: Vec<_> = snapshot.gpus.iter().filter(is_wanted).collect();
    if found.is_empty() && wanted != "all" {
        let known = snapshot
            .gpus
            .iter()
            .map(key)
            .reduce(|all, key| format!("{all}, {key}"));
        return Err(NoSuchGpu {
            wanted: wanted.into(),
            known: known.unwrap_or("none".into()),
        });
    }
    Ok(found)
}

/// Keeps the devices and the replicas of one pod, given as `NAMESPACE/NAME`.
pub fn pod(snapshot: &Snapshot, wanted: &str) -> Result<Snapshot, NoSuchPod> {
    let is_wanted = |pod: &Pod| pod.is_named(wanted);
    let mut kept = snapshot.clone();
    (kept.gpus).retain(|device| device.holders.iter().any(|one| is_wanted(&one.pod)));
    for device in &mut kept.gpus {
        // A GPU lists the slow steps of its other pods too, and of those that it had before.
        let mut pods = device.holders.iter().map(|one| &one.pod);
        if let Some(uid) = pods
            .find(|pod| is_wanted(pod))
            .and_then(|pod| pod.uid.as_ref())
        {
            (device.slow_steps).retain(|step| step.pod_uid.as_ref().is_none_or(|own| own == uid));
        }
    }
    (kept.replicas).retain(|replica| replica.pod.as_ref().is_some_and(is_wanted));
    if kept.gpus.is_empty() {
        let holders = snapshot.gpus.iter().flat_map(|device| &device.holders);
        let known = holders.map(|holder| &holder.pod);
        let kubelet = snapshot.sources.get(&Source::Kubelet);
        return Err(NoSuchPod::new(wanted, known, kubelet));
    }
    Ok(kept)
}

/// Returns the device that is stuck, or else the one that lost most to slow steps, or else the first that
/// works. A rank that holds the others up comes before them.
pub fn first_of_interest(snapshot: &Snapshot) -> Option<&Device> {
    let devices = || snapshot.gpus.iter();
    let stuck = devices()
        .filter_map(|device| Some((device, device.stuck.as_ref()?)))
        .min_by_key(|(_, stuck)| stuck.waits_for == WaitsFor::OtherRank);
    let slowest = devices()
        .map(|device| (device, lost_seconds(device)))
        .filter(|&(_, seconds)| seconds >= NOTABLE_SECONDS)
        .min_by(|a, b| b.1.total_cmp(&a.1));
    let working = devices().min_by_key(|device| match &device.verdict {
        Some(verdict) => u8::from(verdict.state == State::Idle),
        None => 2,
    });
    (stuck.map(|(device, _)| device))
        .or(slowest.map(|(device, _)| device))
        .or(working)
}

/// The totals have every slow step of the span, and the list has the worst of a longer time.
fn lost_seconds(device: &Device) -> f64 {
    let totals = device.stalls.iter().flat_map(|stalls| &stalls.recent.slow);
    let totals = totals.filter(|&(&cause, _)| cause != SlowCause::OtherRank);
    let listed = (device.slow_steps.iter()).filter(|step| step.cause != SlowCause::OtherRank);
    f64::max(
        totals.map(|(_, lost)| lost.seconds).sum(),
        listed.map(|step| step.lost_seconds()).sum(),
    )
}
