//! This module holds a daemon on a stand-in node, and questions about its scrapes.

use harness::{Daemon, Launch, Scrape};
use standin_nvml::{Node, Scenario, uuid};

pub const UP: &str = "hopper_gpu_up";
pub const SM_ACTIVE: &str = "hopper_sm_active_ratio";
pub const POWER: &str = "hopper_power_watts";

/// This interval is for tests that assert on every scrape: a stall of a loaded machine must not
/// outlast three of these.
pub const LONG_INTERVAL: (&str, &str) = ("interval", "2s");

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Nvml,
    Dcgm,
}

pub struct Fixture {
    pub daemon: Daemon,
    pub node: Node,
    pub source: &'static str,
}

impl Fixture {
    pub fn start(backend: Backend, scenario: Scenario, settings: &[(&str, &str)]) -> Self {
        Self::launch(backend, scenario, |launch| {
            settings
                .iter()
                .fold(launch, |launch, (key, value)| launch.set(key, value))
        })
    }

    pub fn launch(
        backend: Backend,
        scenario: Scenario,
        adjust: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        let node = Node::new(scenario);
        let launch = Launch::new(["serve"])
            .set("counters.enabled", "false")
            .set("probe.enabled", "false");
        let (launch, source) = match backend {
            Backend::Nvml => (node.attach(launch), "nvml"),
            Backend::Dcgm => (standin_dcgm::attach(&node, launch), "dcgm"),
        };
        Self {
            daemon: adjust(launch).start(),
            node,
            source,
        }
    }

    /// Waits for this many devices to have their GPM values, and for the source to be up on each.
    #[track_caller]
    pub fn active(&self, devices: usize) -> Scrape {
        self.daemon.until(|scrape| {
            let states = scrape.all("hopper_source_state", &[("source", self.source)]);
            scrape.all(SM_ACTIVE, &[]).len() == devices
                && states.iter().all(|it| it.labels["state"] == "up")
        })
    }

    /// Waits for a GPU's status, or the node's, to be in this state for a reason with these words.
    #[track_caller]
    pub fn status(&self, gpu: Option<usize>, state: &str, words: &str) {
        self.daemon.until(|_| {
            let report = self.daemon.report();
            let health = &gpu.map_or(&report, |gpu| &report["gpus"][gpu])["sources"][self.source];
            let text = |key: &str| health[key].as_str().unwrap_or_default();
            text("state") == state && text("reason").contains(words) && !text("remedy").is_empty()
        });
    }

    /// Waits for this many further readings of GPU 0, and shows `check` each scrape on the way.
    #[track_caller]
    pub fn rounds(&self, count: usize, mut check: impl FnMut(&Scrape)) -> Scrape {
        let mut seen = Vec::new();
        self.daemon.until(|scrape| {
            check(scrape);
            seen.extend(of(scrape, "hopper_sampled_seconds_total", 0));
            seen.dedup();
            seen.len() > count
        })
    }
}

/// Returns the one series of a GPU itself, not of its instances.
#[track_caller]
pub fn of(scrape: &Scrape, name: &str, gpu: u32) -> Option<f64> {
    let mut all = scrape.all(name, &[("uuid", &uuid(gpu))]);
    all.retain(|series| !series.labels.contains_key("gpu_instance"));
    assert!(all.len() <= 1, "more than one: {all:?}");
    all.first().map(|series| series.value)
}

pub fn is(value: Option<f64>, expected: f64) -> bool {
    value.is_some_and(|value| (value - expected).abs() <= 1e-9 * expected.abs())
}

#[track_caller]
pub fn expect(scrape: &Scrape, name: &str, labels: &[(&str, &str)], expected: f64) {
    let value = scrape.value(name, labels);
    assert!(
        is(value, expected),
        "{name} {labels:?} is {value:?}, not {expected}"
    );
}
