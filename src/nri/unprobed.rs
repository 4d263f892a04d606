//! This module lists the GPU pods that have no probe, each with the reason and the remedy.

use std::collections::BTreeMap;

use crate::sample::{Health, Source};
use crate::snapshot::Snapshot;
use crate::snapshot::nri::{Container, Outcome};

pub struct Unprobed<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub reason: Reason,
    pub detail: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Reason {
    PluginOff,
    PluginDown,
    Container(Outcome),
}

/// A recording does not hold the reasons, and a daemon that asks no probe cannot tell.
pub fn unprobed(snapshot: &Snapshot) -> Vec<Unprobed<'_>> {
    if snapshot.replay || snapshot.paused || !snapshot.sources.contains_key(&Source::Probe) {
        return Vec::new();
    }
    let unseen = match &snapshot.nri {
        None => Reason::PluginOff,
        Some(nri) if nri.health.is_up() => Reason::Container(Outcome::NoGpu),
        Some(_) => Reason::PluginDown,
    };
    let holders = snapshot.gpus.iter().flat_map(|device| {
        let holders = device.holders.iter();
        holders.map(move |holder| (device, holder, (&*holder.pod.namespace, &*holder.pod.name)))
    });
    let mut pods: BTreeMap<_, _> = holders
        .clone()
        .map(|(.., key)| (key, (unseen, None)))
        .collect();
    // Of a pod's containers, one that was left alone says the most, so those come last.
    let mut containers: Vec<_> = snapshot
        .nri
        .iter()
        .flat_map(|nri| &nri.containers)
        .collect();
    containers.sort_by_key(|container| container.outcome);
    for container in containers {
        let key = (&*container.namespace, &*container.pod);
        // Without the kubelet's holders, there is no telling whether a pod's probe reports.
        if pods.contains_key(&key) || !has_library(container) {
            let reason = Reason::Container(container.outcome);
            pods.insert(key, (reason, container.detail.as_deref()));
        }
    }
    for (device, holder, key) in holders {
        // A probe's last report is held back while its GPU goes idle.
        let connected = device
            .sources
            .get(&Source::Probe)
            .is_some_and(Health::is_up);
        if holder.trace.is_some() || (connected && holder.trace_totals.is_some()) {
            pods.remove(&key);
        }
    }
    pods.into_iter()
        .map(|((namespace, pod), (reason, detail))| Unprobed {
            namespace,
            pod,
            reason,
            detail,
        })
        .collect()
}

fn has_library(container: &Container) -> bool {
    matches!(container.outcome, Outcome::Injected | Outcome::OwnProbe)
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Self::PluginOff => "plugin_off",
            Self::PluginDown => "plugin_down",
            Self::Container(Outcome::Injected | Outcome::OwnProbe) => "silent",
            Self::Container(Outcome::NoGpu) => "not_running",
            Self::Container(outcome) => outcome.into(),
        }
    }

    /// Returns the reason in words, and the remedy.
    pub fn explanation(self) -> (&'static str, &'static str) {
        let outcome = match self {
            Self::PluginOff => {
                return (
                    "no probe reports from it, and the NRI plugin does not run",
                    "set nri.enabled and annotate the pod, or add the probe to its spec",
                );
            }
            Self::PluginDown => {
                return (
                    "no probe reports from it, and the NRI plugin is not connected",
                    "mend the plugin's connection, then restart the pod",
                );
            }
            Self::Container(outcome) => outcome,
        };
        const BY_HAND: &str = "add the probe to the pod's spec";
        match outcome {
            Outcome::Injected | Outcome::OwnProbe => (
                "it has the library, and no probe has reported",
                "wait for its first kernel and one probe.period; check that its entrypoint keeps LD_PRELOAD",
            ),
            Outcome::NoGpu => (
                "the runtime shows no running container of it with a GPU",
                "wait for it to start; if it runs, add the probe to its spec",
            ),
            Outcome::NotRequested => (
                "it does not ask for the probe",
                "annotate it with hopper-exporter/probe: \"true\", or list its namespace in nri.namespaces",
            ),
            Outcome::OptedOut => (
                "it opts out",
                "set its annotation hopper-exporter/probe to \"true\"",
            ),
            Outcome::InvalidAnnotation => (
                "its annotation hopper-exporter/probe is not valid",
                "set it to \"true\" or \"false\"",
            ),
            Outcome::Conflict => ("the plugin cannot add to its container", BY_HAND),
            Outcome::Malformed => ("the runtime's request could not be read", BY_HAND),
            Outcome::UnsupportedImage => (
                "its image could not load the library",
                "use an image with glibc 2.28 or later, and without musl",
            ),
            Outcome::UnreadableImage => (
                "its image could not be checked",
                "let the daemon reach containerd's socket and the runtime's image store, then restart the pod",
            ),
            Outcome::NotReady => (
                "the library or the socket's folder could not be made",
                "let the daemon write to nri.library_folder and the folder of probe.socket, then restart the pod",
            ),
            Outcome::Missed => (
                "it started before the plugin could give it the probe",
                "restart the pod",
            ),
        }
    }
}
