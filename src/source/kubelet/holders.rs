//! This module joins the kubelet's list with the node's GPUs and with what the API server knows.

use std::collections::{BTreeSet, HashMap};

use super::api::Api;
use super::device_id::{self, Lookup};
use super::object::Key;
use super::pod::{self, PodObject};
use super::pod_resources::{ClaimedDevice, Container, PodResources};
use super::reflector::Reflector;
use super::slice::{self, GPU_DRIVER, Slice};
use crate::sample::{DeviceId, Gpu, Health, Holder, Pod, Rejection, Source};
use crate::source::Context;

/// This is twice what 250 pods that each share all of 8 GPUs come to.
const MAX_HOLDERS: usize = 4096;
/// This is the longest name that Kubernetes allows.
const MAX_NAME_BYTES: usize = 253;

pub struct Attribution {
    context: Context,
    pods: Option<Reflector<PodObject>>,
    slices: Option<Reflector<Slice>>,
    /// This holds what was last known of each listed pod, or `None` for a finished one. The API
    /// server forgets a deleted pod before the kubelet does.
    known: HashMap<Key, Option<Pod>>,
}

#[derive(Default)]
struct Round {
    gpus: Vec<Gpu>,
    holders: BTreeSet<Holder>,
    known: HashMap<Key, Option<Pod>>,
    rejected: BTreeSet<Rejection>,
    /// The first problem is kept, since it is the likeliest cause of the rest.
    problem: Option<Health>,
}

impl Round {
    fn note(&mut self, health: &Health) {
        if self.problem.is_none() && *health != Health::Up {
            self.problem = Some(health.clone());
        }
    }
}

impl Attribution {
    pub fn new(context: &Context) -> Self {
        let api = Api::new(&context.settings.kubernetes);
        let interval = context.settings.interval;
        Self {
            context: context.clone(),
            pods: api.clone().map(|api| Reflector::new(api, interval)),
            slices: api.map(|api| Reflector::new(api, interval)),
            known: HashMap::new(),
        }
    }

    pub async fn holders(&mut self, pods: Vec<PodResources>) -> (Vec<Holder>, Health) {
        let mut round = Round {
            gpus: self.context.gpus(),
            ..Round::default()
        };
        // With no GPU there is nothing to hold, and the status of NVML or DCGM says why.
        if !round.gpus.is_empty() {
            for pod in pods {
                let key = (pod.namespace, pod.name);
                for container in &pod.containers {
                    self.add(&key, container, &mut round).await;
                }
            }
        }
        self.known = round.known;
        (
            round.holders.into_iter().collect(),
            round.problem.unwrap_or(Health::Up),
        )
    }

    async fn add(&mut self, key: &Key, container: &Container, round: &mut Round) {
        let (devices, unknown) = self.devices(container, round).await;
        if devices.is_empty() && unknown.is_none() {
            return;
        }
        if ![&key.0, &key.1, &container.name]
            .into_iter()
            .all(|name| is_allowed(name))
        {
            return self.reject(
                Rejection::Malformed,
                "a pod with an illegal, empty or overlong name",
                round,
            );
        }
        let Some(pod) = self.identify(key, round).await else {
            return;
        };
        if let Some(id) = unknown {
            round.note(&Health::degraded(
                format!("pod {}/{} holds {id:.100}, which matches no GPU or MIG instance", key.0, key.1),
                "Let the daemon see every GPU and MIG instance. After re-slicing, this clears by itself.",
            ));
        }
        for device in devices {
            if round.holders.len() == MAX_HOLDERS {
                return self.reject(
                    Rejection::TooManySeries,
                    &format!("over {MAX_HOLDERS} holders"),
                    round,
                );
            }
            round.holders.insert(Holder {
                device,
                pod: pod.clone(),
                container: container.name.clone(),
            });
        }
    }

    /// Returns the container's devices, and the first id that should be one of ours and is not.
    async fn devices<'a>(
        &mut self,
        container: &'a Container,
        round: &mut Round,
    ) -> (BTreeSet<DeviceId>, Option<&'a str>) {
        let mut devices = BTreeSet::new();
        let mut unknown = None;
        let mut take = |id: &'a str, lookup| match lookup {
            Lookup::Found(device) => drop(devices.insert(device)),
            Lookup::Unknown => unknown = unknown.or(Some(id)),
            Lookup::NotAGpu => {}
        };
        for id in container.devices.iter().flat_map(|devices| &devices.ids) {
            take(id, device_id::look_up(id, &round.gpus));
        }
        let claimed = container.claims.iter().flat_map(|claim| &claim.devices);
        for device in claimed.filter(|device| device.driver == GPU_DRIVER) {
            take(&device.name, self.look_up_claimed(device, round).await);
        }
        (devices, unknown)
    }

    async fn look_up_claimed(&mut self, device: &ClaimedDevice, round: &mut Round) -> Lookup {
        let Some(slices) = &mut self.slices else {
            round.note(&Health::degraded(
                "a pod holds a DRA device, and only the API server knows which GPU that is",
                "Set kubernetes.node_name.",
            ));
            return Lookup::Unknown;
        };
        let slices = slices.read().await;
        round.note(&slices.health);
        slice::look_up(device, slices.objects.values(), &round.gpus)
    }

    /// Returns `None` for a pod that has finished.
    async fn identify(&mut self, key: &Key, round: &mut Round) -> Option<Pod> {
        if let Some(pod) = round.known.get(key) {
            return pod.clone();
        }
        let mut reported = None;
        if let Some(pods) = &mut self.pods {
            let pods = pods.read().await;
            round.note(&pods.health);
            reported = pods.objects.get(key).map(PodObject::running);
        }
        let pod = reported
            .or_else(|| self.known.remove(key))
            .unwrap_or_else(|| Some(pod::from_name(key)));
        round.known.insert(key.clone(), pod.clone());
        pod
    }

    /// Counts once a round, so that one bad reply cannot fill the store's queue.
    fn reject(&self, reason: Rejection, what: &str, round: &mut Round) {
        if round.rejected.insert(reason) {
            self.context.reject(Source::Kubelet, reason);
        }
        round.note(&Health::degraded(
            format!("the kubelet lists {what}"),
            "Check the kubelet's log.",
        ));
    }
}

/// Kubernetes takes only names that could be a host's, in lower case.
fn is_allowed(name: &str) -> bool {
    let is_plain = |character| matches!(character, 'a'..='z' | '0'..='9');
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label
                .chars()
                .all(|character| is_plain(character) || character == '-')
    };
    name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)
}
