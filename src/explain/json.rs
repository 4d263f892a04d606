//! This module writes the output of `explain --json`.

use serde::Serialize;
use serde_json::{Value, json};

use super::content;
use crate::snapshot::{Device, Snapshot};
use crate::terminal::escaped;
use crate::verdict::{advice, waterfall};

pub fn of(snapshot: &Snapshot, devices: &[&Device], kernels: usize) -> Value {
    let describe = |device: &&Device| {
        json!({
            "gpu": device.gpu.index,
            "gpu_instance": device.instance.as_ref().map(|instance| instance.id),
            "uuid": device.gpu.uuid,
            "name": device.gpu.name,
            "up": device.up,
            "verdict": device.verdict,
            "waterfall": waterfall(device),
            "views": device.views,
            "advice": advice(device),
            "phases": device.phases,
            "tokens_per_second": device.trace.as_ref().and_then(|trace| trace.tokens_per_second),
            "top_kernels": device.top_kernels.iter().take(kernels).collect::<Vec<_>>(),
            "holders": device.holders.iter().map(|holder| &holder.pod).collect::<Vec<_>>(),
            "sources": content::sources(snapshot, Some(device)),
        })
    };
    json!({
        "replay": snapshot.replay,
        "paused": snapshot.paused,
        "sources": snapshot.sources,
        "gpus": devices.iter().map(describe).collect::<Vec<_>>(),
    })
}

/// JSON lets some controls stand in a string, and a terminal would obey them. These are escaped too.
pub fn encode(value: &impl Serialize, one_line: bool) -> serde_json::Result<String> {
    let plain = if one_line {
        serde_json::to_string(value)
    } else {
        serde_json::to_string_pretty(value)
    }?;
    Ok(escaped(&plain) + "\n")
}
