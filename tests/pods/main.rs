//! These tests run the real binary against a kubelet, an API server and a stand-in NVML.

mod allocation;
mod api_server;
mod faults;
mod kubelet;
mod owners;
mod real_api_server;

use harness::{Daemon, Launch, Scrape, eventually};
use serde_json::Value;
use standin_nvml::{Node, Scenario};

use api_server::ApiServer;
use kubelet::{Answer, Kubelet, PodResources};

const NODE: &str = "node-1";
const GPU: &str = "nvidia.com/gpu";
const DRA: &str = "gpu.nvidia.com";
const INFO: &str = "hopper_gpu_pod_info";

struct Cluster {
    daemon: Daemon,
    kubelet: Kubelet,
    node: Node,
}

fn launch() -> Launch {
    Launch::new(["serve"]).set("kubernetes.enabled", "true")
}

fn launch_with_api_server() -> (Launch, ApiServer) {
    let launch = launch().set("kubernetes.node_name", NODE);
    let api = ApiServer::start(&launch.path("account"));
    (launch.set("kubernetes.api_server", &api.address), api)
}

impl Cluster {
    fn start(
        launch: Launch,
        scenario: Scenario,
        pods: impl IntoIterator<Item = PodResources>,
    ) -> Self {
        let kubelet = Kubelet::start(&launch.path("kubelet.sock"), Answer::pods(pods));
        let node = Node::new(scenario);
        Self {
            daemon: node.attach(launch).start(),
            kubelet,
            node,
        }
    }

    /// Waits for exactly these holders, as [`holders`] writes them.
    #[track_caller]
    fn shows(&self, expected: &[impl AsRef<str>]) -> Scrape {
        let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        expected.sort();
        self.daemon.until(|scrape| holders(scrape) == expected)
    }

    fn pod_on(&self, gpu: usize) -> Value {
        self.daemon.report()["gpus"][gpu]["holders"][0]["pod"].clone()
    }
}

/// Writes each as `GPU[/INSTANCE] POD CONTAINER [KIND/]WORKLOAD`.
fn holders(scrape: &Scrape) -> Vec<String> {
    let describe = |series: &harness::Series| {
        let labels = &series.labels;
        assert_eq!(
            (series.value, labels["namespace"].as_str()),
            (1.0, "default")
        );
        let joined = |keys: [&str; 2]| {
            keys.iter()
                .filter_map(|&key| labels.get(key).cloned())
                .collect::<Vec<_>>()
                .join("/")
        };
        let device = joined(["gpu", "gpu_instance"]);
        let workload = joined(["workload_kind", "workload"]);
        format!(
            "{device} {} {} {workload}",
            labels["pod"], labels["container"]
        )
    };
    let mut all: Vec<_> = scrape.all(INFO, &[]).into_iter().map(describe).collect();
    all.sort();
    all
}

/// Waits for this state of the source, with this in its reason.
#[track_caller]
fn expect_status(daemon: &Daemon, state: &str, reason: &str) {
    let status = || daemon.report()["sources"]["kubelet"].clone();
    let fits = |status: &Value| {
        status["state"] == state && status["reason"].as_str().unwrap_or("").contains(reason)
    };
    assert!(
        eventually(|| Some(status()).filter(fits)).is_some(),
        "not {state} with {reason:?}: {}",
        status()
    );
}
