//! These tests cover what the API server adds, what it is asked, and what its faults cost.

use harness::eventually;
use serde_json::{Value, json};
use standin_nvml::{Scenario, uuid};

use crate::api_server::{ApiServer, Fault, PODS};
use crate::kubelet::{Answer, PodResources, pod};
use crate::{Cluster, GPU, expect_status, holders, launch_with_api_server};

const KNOWN: [&str; 1] = ["0 chat-0 engine StatefulSet/chat"];
const GUESSED: [&str; 1] = ["0 chat-0 engine chat"];

fn chat(ordinal: u32) -> PodResources {
    pod(&format!("chat-{ordinal}")).holding(GPU, [uuid(ordinal)])
}

fn object(ordinal: u32, uid: &str, phase: &str) -> Value {
    let owners = json!([{"kind": "StatefulSet", "name": "chat", "controller": true}]);
    json!({
        "metadata": {"namespace": "default", "name": format!("chat-{ordinal}"), "uid": uid, "ownerReferences": owners},
        "spec": {"containers": [{"name": "engine"}]},
        "status": {"phase": phase},
    })
}

fn start(fault: Option<Fault>) -> (Cluster, ApiServer) {
    let (launch, api) = launch_with_api_server();
    api.put(PODS, object(0, "first", "Running"));
    api.state().fault = fault;
    (Cluster::start(launch, Scenario::h100s(8), [chat(0)]), api)
}

fn await_requests(api: &ApiServer, count: usize) -> Vec<String> {
    eventually(|| Some(api.state().requests.clone()).filter(|requests| requests.len() >= count))
        .unwrap()
}

fn expect_uid(cluster: &Cluster, uid: &str) {
    assert!(
        eventually(|| (cluster.pod_on(0)["uid"] == uid).then_some(())).is_some(),
        "{}",
        cluster.pod_on(0)
    );
}

#[test]
fn a_node_costs_one_list_and_one_watch_and_none_before_a_gpu_is_held() {
    let (launch, api) = launch_with_api_server();
    api.put(PODS, object(0, "first", "Running"));
    let cluster = Cluster::start(launch, Scenario::h100s(8), [pod("web")]);
    cluster.daemon.until(|scrape| scrape.has("hopper_gpu_up"));
    cluster.kubelet.await_rounds(2);
    assert_eq!(api.state().requests, [""; 0]);

    cluster.kubelet.answer(Answer::pods([chat(0)]));
    cluster.shows(&KNOWN);
    api.put(PODS, object(1, "second", "Running"));
    cluster
        .kubelet
        .answer(Answer::pods([chat(0), chat(1), chat(2)]));
    cluster.shows(&[
        KNOWN[0],
        "1 chat-1 engine StatefulSet/chat",
        "2 chat-2 engine chat",
    ]);
    cluster.kubelet.await_rounds(5);

    let requests = api.state().requests.clone();
    assert_eq!(requests.len(), 2, "{requests:?}");
    assert_eq!(
        requests[0],
        "/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-1&resourceVersion=0"
    );
    assert!(
        requests[1].starts_with("/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-1&watch=true")
    );
}

#[test]
fn a_finished_pod_is_gone_though_the_kubelet_still_lists_it() {
    for phase in ["Succeeded", "Failed"] {
        let (cluster, api) = start(None);
        cluster.shows(&KNOWN);
        api.put(PODS, object(0, "first", phase));
        cluster.shows(&[""; 0]);

        api.delete(PODS, object(0, "first", phase));
        cluster.kubelet.await_rounds(3);
        assert_eq!(holders(&cluster.daemon.scrape()), [""; 0]);
    }
}

#[test]
fn a_pod_that_is_replaced_under_its_name_gets_the_new_uid() {
    let (cluster, api) = start(None);
    expect_uid(&cluster, "first");
    api.delete(PODS, object(0, "first", "Running"));
    cluster.kubelet.await_rounds(3);
    cluster.shows(&KNOWN);
    api.put(PODS, object(0, "second", "Running"));
    expect_uid(&cluster, "second");
}

#[test]
fn a_watch_resumes_with_a_rotated_token_and_lists_again_only_when_it_must() {
    let (cluster, api) = start(None);
    await_requests(&api, 2);
    std::fs::write(cluster.daemon.path("account/token"), "rotated").unwrap();
    api.state().token = "rotated".into();
    api.end_watches();
    let third = await_requests(&api, 3).remove(2);
    assert!(
        third.contains("watch=true") && third.contains("resourceVersion=1&"),
        "{third}"
    );

    api.put_and_compact(PODS, object(0, "second", "Running"));
    expect_uid(&cluster, "second");
    assert!(
        !cluster.daemon.log().contains("cannot read pods"),
        "{}",
        cluster.daemon.log()
    );
}

#[test]
fn a_bad_api_server_costs_only_the_owners() {
    for (fault, reason) in [
        (Fault::Reply(403, ""), "HTTP status 403"),
        (Fault::Reply(302, ""), "HTTP status 302"),
        (Fault::Reply(200, "<html>"), "malformed"),
        (
            Fault::Reply(200, r#"{"metadata": {}, "items": [{"#),
            "malformed",
        ),
        (Fault::EndlessList, "larger than 64 MiB"),
        (Fault::Silence, "not yet listed pods"),
    ] {
        let (mut cluster, _api) = start(Some(fault));
        expect_status(&cluster.daemon, "degraded", reason);
        cluster.shows(&GUESSED);
        assert!(cluster.daemon.stop().success());
    }
}

#[test]
fn known_owners_outlast_an_outage() {
    let (cluster, api) = start(None);
    await_requests(&api, 2);
    api.state().fault = Some(Fault::Reply(503, ""));
    api.end_watches();
    expect_status(&cluster.daemon, "degraded", "HTTP status 503");
    cluster.shows(&KNOWN);
    api.state().fault = None;
    expect_status(&cluster.daemon, "up", "");
}

#[test]
fn a_server_that_the_account_does_not_trust_gets_no_token() {
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".into()])
        .unwrap()
        .cert
        .pem();
    for (ca, reason) in [
        (stranger.as_str(), "certificate"),
        ("text", "ca.crt: it holds no PEM certificate"),
    ] {
        let (launch, api) = launch_with_api_server();
        std::fs::write(launch.path("account/ca.crt"), ca).unwrap();
        let cluster = Cluster::start(launch, Scenario::h100s(1), [chat(0)]);
        expect_status(&cluster.daemon, "degraded", reason);
        cluster.shows(&GUESSED);
        assert_eq!(api.state().requests, [""; 0]);
    }
}
