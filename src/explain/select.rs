//! This module decides which devices are shown in full.

use super::content::key;
use crate::snapshot::{Device, Snapshot, State};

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

/// Returns the first device that works, or else the first with a verdict, or else the first.
pub fn first_of_interest(snapshot: &Snapshot) -> Option<&Device> {
    snapshot
        .gpus
        .iter()
        .min_by_key(|device| match &device.verdict {
            Some(verdict) => u8::from(verdict.state == State::Idle),
            None => 2,
        })
}
