//! This module keeps what became of each container, and publishes each change.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::api;
use super::policy::Skip;
use crate::sample::Health;
use crate::snapshot::nri::{Container, Nri, Outcome};

/// This bounds the state if the runtime never tells of a container's end.
const MAX_CONTAINERS: usize = 4096;

pub struct Ledger {
    health: Health,
    created: BTreeMap<Outcome, u64>,
    /// This holds the containers that have a GPU, by their ids.
    containers: BTreeMap<String, Container>,
    publish: Box<dyn Fn(Nri) + Send>,
}

impl Ledger {
    pub fn new(publish: impl Fn(Nri) + Send + 'static) -> Self {
        let counted = Outcome::iter().filter(|&outcome| outcome != Outcome::Missed);
        let ledger = Self {
            health: Health::absent(
                "the container runtime has not answered yet",
                "wait, or look at the runtime's log",
            ),
            created: counted.map(|outcome| (outcome, 0)).collect(),
            containers: BTreeMap::new(),
            publish: Box::new(publish),
        };
        ledger.publish();
        ledger
    }

    /// Without a connection, nothing is known of the containers.
    pub fn set_health(&mut self, health: Health) {
        if !health.is_up() {
            self.containers.clear();
        }
        if health != self.health {
            match health.problem() {
                None => tracing::info!("the NRI plugin is connected"),
                Some((reason, remedy)) => tracing::warn!(reason, remedy, "the NRI plugin is down"),
            }
            self.health = health;
            self.publish();
        }
    }

    /// Counts and logs what became of a new container.
    pub fn created(&mut self, pod: &api::Pod, container: &api::Container, state: Skip) {
        let Skip { outcome, detail } = state;
        *self.created.entry(outcome).or_default() += 1;
        macro_rules! log {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    namespace = pod.namespace,
                    pod = pod.name,
                    container = container.name,
                    outcome = <&str>::from(outcome),
                    detail,
                    $message
                )
            };
        }
        match (outcome, &detail) {
            (Outcome::Injected, _) => log!(info, "a container was given the probe"),
            (Outcome::NoGpu, _) => log!(debug, "a container was left as it is"),
            (_, None) => log!(info, "a container was left as it is"),
            (_, Some(_)) => log!(warn, "a container was left as it is"),
        }
        self.add(pod, container, Skip { outcome, detail });
        self.publish();
    }

    /// Takes note of a container, which shows with the next change.
    pub fn add(&mut self, pod: &api::Pod, container: &api::Container, state: Skip) {
        if state.outcome == Outcome::NoGpu
            || container.id.is_empty()
            || self.containers.len() >= MAX_CONTAINERS
        {
            return;
        }
        let entry = Container {
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            name: container.name.clone(),
            outcome: state.outcome,
            detail: state.detail,
        };
        self.containers.insert(container.id.clone(), entry);
    }

    /// Changes the outcome of a container, if it still runs.
    pub fn correct(&mut self, id: &str, skip: Skip) {
        if let Some(container) = self.containers.get_mut(id) {
            (container.outcome, container.detail) = (skip.outcome, skip.detail);
            self.publish();
        }
    }

    pub fn remove(&mut self, id: &str) {
        if self.containers.remove(id).is_some() {
            self.publish();
        }
    }

    fn publish(&self) {
        (self.publish)(Nri {
            health: self.health.clone(),
            created: self.created.clone(),
            containers: self.containers.values().cloned().collect(),
        });
    }
}
