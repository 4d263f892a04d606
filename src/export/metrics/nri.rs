//! This module serves what the NRI plugin has done, and which GPU pods have no probe.

use super::{Families, Labels};
use crate::nri::unprobed;
use crate::snapshot::Snapshot;

pub fn node(out: &mut Families, snapshot: &Snapshot) {
    let none = Labels::default();
    for pod in unprobed(snapshot) {
        out.gauge(
            "hopper_pod_probe_missing",
            "1 for each pod that has a GPU and no probe, with the reason. `doctor` gives the remedy.",
            &none
                .with("namespace", pod.namespace)
                .with("pod", pod.pod)
                .with("reason", pod.reason.label()),
            1.0,
        );
    }
    let Some(nri) = &snapshot.nri else { return };
    out.gauge(
        "hopper_nri_connected",
        "1 while the container runtime asks the NRI plugin about new containers.",
        &none,
        f64::from(nri.health.is_up()),
    );
    for (outcome, &count) in &nri.created {
        out.counter(
            "hopper_nri_containers_total",
            "New containers that the NRI plugin gave the probe, or left as they are, by the reason.",
            &none.with("outcome", <&str>::from(outcome)),
            count as f64,
        );
    }
}
