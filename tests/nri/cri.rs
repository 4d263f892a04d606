//! This module runs a real containerd, and does the kubelet's part through CRI.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use harness::eventually;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use ring::digest::{SHA256, digest};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tonic::transport::Endpoint;
use tower::ServiceExt;

use crate::images::{add_musl_workload, run};
use crate::proto::{Proto, proto};

const NAMESPACE_OF_NODE: u64 = 2;
const NAMESPACE_OF_CONTAINER: u64 = 1;

pub struct Containerd {
    child: Child,
    /// Its sockets and its state are here.
    pub run: PathBuf,
    /// Its images are here.
    pub root: PathBuf,
}

/// This struct describes a pod with one container, `engine`.
pub struct Pod<'a> {
    pub name: &'a str,
    pub annotation: Option<&'a str>,
    /// This is the container's config, less its name and its security context.
    pub container: Proto,
    /// It runs as the chart runs the daemon. Any other pod is `restricted`.
    pub daemon: bool,
}

pub struct Running {
    pub pid: u32,
}

impl Containerd {
    /// It has the image `musl`, which is its sandbox's too. The script removes its folders.
    pub fn new() -> Self {
        let debian = std::env::var("TEST_CONTAINERD_FILES").expect("run .ci/containerd");
        let run = tempfile::tempdir_in("/run").unwrap().keep();
        let containerd = Self::start(&run, &tempfile::tempdir().unwrap().keep());
        let musl = tempfile::tempdir().unwrap();
        add_musl_workload(musl.path(), &debian);
        containerd.import("musl", &[musl.path()], &[]);
        containerd
    }

    fn start(run: &Path, root: &Path) -> Self {
        let (state, store) = (run.display(), root.display());
        let config = format!(
            r#"version = 2
            root = "{store}"
            state = "{state}/state"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            grpc.address = "{state}/containerd.sock"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "localhost/musl:1"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{ bin_dir = "{state}/cni", conf_dir = "{state}/cni" }}
            [plugins."io.containerd.nri.v1.nri"]
            disable = false
            socket_path = "{state}/nri.sock"
            plugin_path = "{state}/plugins"
            "#
        );
        fs::write(run.join("config.toml"), config).unwrap();
        let log = File::create(run.join("containerd.log")).unwrap();
        let mut command = Command::new("containerd");
        command.arg("--config").arg(run.join("config.toml"));
        let containerd = Self {
            child: command.stderr(log).spawn().unwrap(),
            run: run.into(),
            root: root.into(),
        };
        let ready = eventually(|| containerd.try_call("RuntimeService/Version", proto()).ok());
        assert!(ready.is_some(), "{}", containerd.log());
        containerd
    }

    /// Its containers run on.
    pub fn restart(mut self) -> Self {
        signal(self.child.id(), Signal::TERM);
        self.child.wait().unwrap();
        Self::start(&self.run, &self.root)
    }

    /// Imports `localhost/NAME:1`. Each folder is a layer, from the bottom up.
    pub fn import(&self, name: &str, layers: &[&Path], variables: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        let (mut files, mut hashes) = (Vec::new(), Vec::new());
        for (number, layer) in layers.iter().enumerate() {
            files.push(format!("{number}.tar"));
            let file = folder.path().join(&files[number]);
            pack(layer, &file);
            let hash = digest(&SHA256, &fs::read(file).unwrap());
            let hex = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
            hashes.push(format!("sha256:{}", hex.collect::<String>()));
        }
        let architecture = if cfg!(target_arch = "x86_64") {
            "amd64"
        } else {
            "arm64"
        };
        let config = json!({
            "architecture": architecture, "os": "linux",
            "config": {"Entrypoint": ["/workload"], "Env": variables},
            "rootfs": {"type": "layers", "diff_ids": hashes},
        });
        let tag = format!("localhost/{name}:1");
        let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": files}]);
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        fs::write(folder.path().join("manifest.json"), manifest.to_string()).unwrap();
        let archive = tempfile::NamedTempFile::new().unwrap();
        pack(folder.path(), archive.path());
        run(Command::new("ctr")
            .arg("--address")
            .arg(self.run.join("containerd.sock"))
            .args(["--namespace", "k8s.io", "images", "import"])
            .arg(archive.path()));
        let status = proto().with(1, proto().with(1, tag));
        let known = || self.call("ImageService/ImageStatus", status.clone()) != proto();
        eventually(|| known().then_some(())).expect("CRI never saw the image");
    }

    #[track_caller]
    pub fn run_pod(&self, pod: Pod) -> Running {
        let uid = format!("{:032x}", fastrand::u128(..));
        let cgroup = format!("/{}/pod{uid}", std::env::var("TEST_CGROUP").unwrap());
        let (pids, user, capabilities) = if pod.daemon {
            (NAMESPACE_OF_NODE, 0, proto().with(1, "SYS_ADMIN"))
        } else {
            (NAMESPACE_OF_CONTAINER, 1000, proto())
        };
        // With no network plugin, each pod shares the test's network.
        let namespaces = proto().number(1, NAMESPACE_OF_NODE).number(2, pids);
        let metadata = proto().with(1, pod.name).with(2, uid).with(3, "default");
        let linux = proto().with(1, cgroup);
        let mut sandbox = proto()
            .with(1, metadata)
            .with(3, self.run.join("logs").to_str().unwrap())
            .with(8, linux.with(2, proto().with(1, &namespaces)));
        if let Some(value) = pod.annotation {
            sandbox = sandbox.pair(7, crate::ANNOTATION, value);
        }
        let security = proto()
            .with(1, capabilities.with(2, "ALL"))
            .with(3, namespaces)
            .with(5, proto().number(1, user))
            // These are a read-only root, no new privileges, and the default seccomp profile.
            .number(7, 1)
            .number(11, 1)
            .with(15, proto());
        let container = pod
            .container
            .with(1, proto().with(1, "engine"))
            .with(11, pod.name)
            .with(15, proto().with(2, security));
        fs::create_dir_all(self.run.join("logs")).unwrap();
        let sandbox_id = self.call("RuntimeService/RunPodSandbox", proto().with(1, &sandbox));
        let create = sandbox_id.with(2, container).with(3, sandbox);
        let id = self.call("RuntimeService/CreateContainer", create).text(1);
        self.call("RuntimeService/StartContainer", proto().with(1, &id));
        let task = format!("state/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid");
        let pid = fs::read_to_string(self.run.join(task));
        let pid = pid.unwrap_or_else(|_| panic!("{} ended: {}", pod.name, self.output(pod.name)));
        Running {
            pid: pid.parse().unwrap(),
        }
    }

    /// Returns what a pod has printed.
    pub fn output(&self, pod: &str) -> String {
        fs::read_to_string(self.run.join("logs").join(pod)).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.run.join("containerd.log")).unwrap()
    }

    #[track_caller]
    pub fn call(&self, method: &str, request: Proto) -> Proto {
        let reply = self.try_call(method, request);
        reply.unwrap_or_else(|error| panic!("{method}: {error:#}"))
    }

    fn try_call(&self, method: &str, request: Proto) -> anyhow::Result<Proto> {
        let address = format!("unix://{}/containerd.sock", self.run.display());
        let body = [
            &[0][..],
            &(request.0.len() as u32).to_be_bytes(),
            &request.0,
        ]
        .concat();
        let request = hyper::Request::post(format!("/runtime.v1.{method}"))
            .header("content-type", "application/grpc")
            .body(tonic::body::Body::new(Full::new(Bytes::from(body))))?;
        hopper_exporter::daemon::block_on(async {
            let channel = Endpoint::from_shared(address)?.connect().await?;
            let (head, body) = channel.oneshot(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            anyhow::ensure!(!body.is_empty(), "{:?}", head.headers.get("grpc-message"));
            Ok(Proto(body[5..].into()))
        })
    }
}

impl Running {
    /// Reads a file of the process under /proc, which fails once it has ended.
    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap()
    }
}

/// Starts a container's config.
pub fn of_image(image: &str) -> Proto {
    proto().with(2, proto().with(1, format!("localhost/{image}:1")))
}

/// Adds a stand-in for a GPU's device file.
pub fn with_gpu(container: Proto, gpu: u32) -> Proto {
    let device = proto().with(1, format!("/dev/nvidia{gpu}"));
    container.with(8, device.with(2, "/dev/null").with(3, "rw"))
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

fn pack(folder: &Path, archive: &Path) {
    run(Command::new("tar")
        .arg("-cf")
        .arg(archive)
        .arg("-C")
        .arg(folder)
        .arg("."));
}
