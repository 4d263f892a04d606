//! This module serves which devices and sources are there, and which of them work.

use std::collections::BTreeMap;

use super::{Families, Labels};
use crate::sample::{Health, Source};
use crate::snapshot::{Device, Snapshot};

pub fn node(out: &mut Families, snapshot: &Snapshot) {
    let none = Labels::default();
    out.gauge(
        "hopper_build_info",
        "1, with the exporter's release.",
        &none.with("version", &snapshot.version),
        1.0,
    );
    out.gauge(
        "hopper_replay",
        "1 when the values come from a recording and not from this machine.",
        &none,
        f64::from(snapshot.replay),
    );
    out.gauge(
        "hopper_paused",
        "1 while the exporter has let go of the GPUs on request.",
        &none,
        f64::from(snapshot.paused),
    );
    if snapshot.stale {
        out.gauge(
            "hopper_snapshot_stale",
            "1 while the last snapshot is too old to serve, and the scrape holds no value from it.",
            &none,
            1.0,
        );
    }
    if snapshot.gpus.is_empty() {
        sources(out, &none, &snapshot.sources);
    }
    for (source, reasons) in &snapshot.rejected {
        for (reason, &count) in reasons {
            let labels = none
                .with("source", source)
                .with("reason", <&str>::from(reason));
            out.counter(
                "hopper_rejected_total",
                "Samples, messages and connections that were dropped.",
                &labels,
                count as f64,
            );
        }
    }
}

pub fn device(out: &mut Families, labels: &Labels, device: &Device) {
    let gpu = &device.gpu;
    let info = labels
        .with_known("model", gpu.name.as_ref())
        .with_known("driver_version", gpu.driver_version.as_ref())
        .with_known("pci_bus_id", gpu.pci_bus_id.as_ref())
        .with_known(
            "compute_capability",
            gpu.compute_capability
                .map(|[major, minor]| format!("{major}.{minor}")),
        )
        .with_known(
            "mig_profile",
            device
                .instance
                .as_ref()
                .and_then(|instance| instance.profile.as_ref()),
        );
    out.gauge(
        "hopper_gpu_info",
        "1 for each GPU and MIG instance.",
        &info,
        1.0,
    );
    out.gauge(
        "hopper_gpu_up",
        "1 while the device has a fresh reading.",
        labels,
        f64::from(device.up),
    );
    sources(out, labels, &device.sources);
    for (source, &seconds) in &device.sampled_seconds {
        out.counter(
            "hopper_sampled_seconds_total",
            "Measured: the time that a source's samples cover.",
            &labels.with("source", source),
            seconds,
        );
    }
    let help = "Measured: the time for which PM sampling kept other profilers from the counters.";
    out.counter(
        "hopper_counters_held_seconds_total",
        help,
        labels,
        device.counters_held_seconds,
    );
    for (code, xid) in &device.xids {
        let labels = labels.with("xid", code);
        out.counter(
            "hopper_xid_errors_total",
            "Measured: XID events since the exporter started.",
            &labels,
            xid.count as f64,
        );
        out.gauge(
            "hopper_xid_last_timestamp_seconds",
            "Measured: the Unix time of the last such XID.",
            &labels,
            xid.last_unix_seconds,
        );
    }
    if let Some(verdict) = &device.verdict {
        let labels = labels.with("verdict", <&str>::from(verdict.state));
        out.gauge(
            "hopper_verdict",
            "Computed from the views: 1 for what binds the device now.",
            &labels,
            1.0,
        );
    }
}

fn sources(out: &mut Families, labels: &Labels, sources: &BTreeMap<Source, Health>) {
    for (source, health) in sources {
        let labels = labels.with("source", source);
        out.gauge(
            "hopper_source_up",
            "1 while the source gives data. /report.json says why not.",
            &labels,
            f64::from(health.is_up()),
        );
        let help = "1 for the source's state: up, degraded, absent (what it needs is not there) or broken.";
        out.gauge(
            "hopper_source_state",
            help,
            &labels.with("state", <&str>::from(health)),
            1.0,
        );
    }
}
