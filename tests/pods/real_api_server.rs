//! These tests cover pods that real controllers made, read with the chart's own permissions.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use standin_nvml::{Scenario, uuid};

use crate::kubelet::pod;
use crate::{Cluster, DRA, GPU, NODE, expect_status, launch};

fn kubectl(args: &str, input: &Value) -> String {
    let mut command = Command::new("kubectl");
    let mut child = command
        .args(args.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child
        .stdin
        .take()
        .unwrap()
        .write_all(input.to_string().as_bytes());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "kubectl {args}");
    String::from_utf8(output.stdout).unwrap()
}

/// Creates the workload, and returns the name and UID of its pod.
fn create(version: &str, kind: &str, name: &str) -> (String, String) {
    let labels = json!({"app": name});
    let containers = json!([{"name": "engine", "image": "engine"}]);
    let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": {"nodeName": NODE, "containers": containers}}});
    match kind {
        "Job" => spec["template"]["spec"]["restartPolicy"] = "Never".into(),
        _ => spec["selector"] = json!({"matchLabels": labels}),
    }
    kubectl(
        "create -f -",
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
    );
    let find = || {
        let pods: Value = serde_json::from_str(&kubectl(
            &format!("get pods -l app={name} -o json"),
            &Value::Null,
        ))
        .ok()?;
        let field = |key: &str| pods["items"][0]["metadata"][key].as_str().map(String::from);
        field("name").zip(field("uid"))
    };
    harness::eventually(find).unwrap()
}

#[test]
#[ignore = "needs the control plane that .ci/kubernetes starts"]
fn owners_phases_and_dra_devices() {
    let variable = |name| std::env::var(name).unwrap();
    let launch = launch()
        .set("kubernetes.node_name", NODE)
        .set("kubernetes.api_server", variable("TEST_API_SERVER"))
        .set(
            "kubernetes.service_account",
            variable("TEST_SERVICE_ACCOUNT"),
        );
    let (chat, uid) = create("apps/v1", "Deployment", "chat");
    let (job, _) = create("batch/v1", "Job", "eval");
    create("apps/v1", "StatefulSet", "big");
    let pods = [
        pod(&chat).holding(GPU, [uuid(0)]),
        pod(&job).holding(GPU, [uuid(1)]),
        pod("big-0").claiming(DRA, "gpu-2"),
    ];
    let cluster = Cluster::start(launch, Scenario::h100s(8), pods);
    let chat = format!("0 {chat} engine Deployment/chat");
    let eval = format!("1 {job} engine Job/eval");
    cluster.shows(&[&chat, &eval]);
    assert_eq!(cluster.pod_on(0)["uid"], uid);

    let pool = json!({"name": NODE, "generation": 1, "resourceSliceCount": 1});
    let devices = json!([{"name": "gpu-2", "attributes": {"uuid": {"string": uuid(2)}}}]);
    let spec = json!({"driver": DRA, "nodeName": NODE, "pool": pool, "devices": devices});
    let slice = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "gpus"}, "spec": spec});
    kubectl("create -f -", &slice);
    kubectl(
        &format!(r#"patch pod {job} --subresource status -p {{"status":{{"phase":"Succeeded"}}}}"#),
        &Value::Null,
    );
    cluster.shows(&[&chat, "2 big-0 engine StatefulSet/big"]);
    expect_status(&cluster.daemon, "up", "");
}
