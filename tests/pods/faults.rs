//! A bad kubelet costs the holders, and nothing else.

use standin_nvml::{Scenario, uuid};
use tonic::Status;

use crate::kubelet::{Answer, Kubelet, PodResources, pod};
use crate::{Cluster, GPU, INFO, expect_status, launch};

fn chat() -> PodResources {
    pod("chat").holding(GPU, [uuid(0)])
}

fn serving() -> Cluster {
    let cluster = Cluster::start(launch(), Scenario::h100s(8), [chat()]);
    cluster.shows(&["0 chat engine chat"]);
    cluster
}

fn expect_only_holders_lost(daemon: &harness::Daemon, reason: &str) {
    expect_status(daemon, "broken", reason);
    daemon.until(|scrape| {
        let down =
            scrape.value("hopper_source_up", &[("source", "kubelet"), ("gpu", "0")]) == Some(0.0);
        down && !scrape.has(INFO) && scrape.all("hopper_sm_active_ratio", &[]).len() == 8
    });
}

fn expect_rejected(cluster: &Cluster, reason: &str) {
    let labels = [("source", "kubelet"), ("reason", reason)];
    cluster
        .daemon
        .until(|scrape| scrape.value("hopper_rejected_total", &labels) >= Some(1.0));
}

/// Returns pods with no GPU that fill about this many MiB.
fn filler(mebibytes: usize) -> impl Iterator<Item = PodResources> {
    std::iter::repeat_n(
        pod("filler").holding("example.com/nic", vec!["x".repeat(1024); 64]),
        mebibytes * 16,
    )
}

#[test]
fn each_bad_answer_is_named_and_recovered_from() {
    let cluster = serving();
    for (answer, reason) in [
        (
            Answer::Error(Status::resource_exhausted("rejected by rate limit")),
            "rejected by rate limit",
        ),
        (
            Answer::Message(b"\x0a\xff\xff\x03cut".as_slice().into()),
            "malformed",
        ),
        (
            Answer::pods(filler(17).chain([chat()])),
            "larger than 16 MiB",
        ),
        (Answer::Never, "did not answer"),
    ] {
        cluster.kubelet.answer(answer);
        expect_only_holders_lost(&cluster.daemon, reason);
        cluster.kubelet.answer(Answer::pods([chat()]));
        cluster.shows(&["0 chat engine chat"]);
        expect_status(&cluster.daemon, "up", "");
    }
    expect_rejected(&cluster, "malformed");
    expect_rejected(&cluster, "too_large");
}

#[test]
fn a_reply_past_grpcs_default_limit_is_read() {
    Cluster::start(launch(), Scenario::h100s(8), filler(5).chain([chat()]))
        .shows(&["0 chat engine chat"]);
}

#[test]
fn a_kubelet_that_goes_away_and_comes_back() {
    let Cluster {
        daemon,
        kubelet,
        node,
    } = serving();
    drop(kubelet);
    expect_only_holders_lost(&daemon, "cannot connect to");
    let kubelet = Kubelet::start(&daemon.path("kubelet.sock"), Answer::pods([chat()]));
    Cluster {
        daemon,
        kubelet,
        node,
    }
    .shows(&["0 chat engine chat"]);
}

#[test]
fn a_silent_kubelet_does_not_hold_up_a_stop() {
    let mut cluster = serving();
    cluster.kubelet.answer(Answer::Never);
    cluster.kubelet.await_rounds(0);
    assert!(cluster.daemon.stop().success());
}

#[test]
fn a_bad_or_repeated_pod_costs_only_itself() {
    let cluster = serving();
    let bad = ["", &"x".repeat(254), "A b\x1b[2J", "-a", "a..b"]
        .map(|name| pod(name).holding(GPU, [uuid(1)]));
    cluster
        .kubelet
        .answer(Answer::pods(bad.into_iter().chain([chat(), chat()])));
    expect_status(&cluster.daemon, "degraded", "empty or overlong name");
    expect_rejected(&cluster, "malformed");
    cluster.shows(&["0 chat engine chat"]);
}

#[test]
fn a_reply_of_tiny_entries_is_refused_before_it_is_decoded() {
    let cluster = serving();
    // Returns a field with this tag that holds these bytes.
    let field = |tag: u8, bytes: &[u8]| {
        let mut field = vec![tag << 3 | 2];
        prost::encode_length_delimiter(bytes.len(), &mut field).unwrap();
        [&field, bytes].concat()
    };
    // These are the tags down to pods, containers, device ids and claimed devices.
    for tags in [&[1][..], &[1, 3], &[1, 3, 2, 2], &[1, 3, 5, 4]] {
        let (&list, outer) = tags.split_last().unwrap();
        let entries = field(list, &[]).repeat((8 << 20) - 32);
        let reply = outer
            .iter()
            .rfold(entries, |inner, &tag| field(tag, &inner));
        cluster.kubelet.answer(Answer::Message(reply.into()));
        expect_status(&cluster.daemon, "broken", "lists over 65536 pods");
        cluster.kubelet.answer(Answer::pods([chat()]));
        expect_status(&cluster.daemon, "up", "");
    }
    expect_rejected(&cluster, "too_large");
    assert!(cluster.daemon.peak_memory_mib() < 128);
}

#[test]
fn holders_are_bounded() {
    let pods = (0..520).map(|number| pod(&format!("p-{number}")).holding(GPU, (0..8).map(uuid)));
    let cluster = Cluster::start(launch().set("interval", "2s"), Scenario::h100s(8), pods);
    cluster
        .daemon
        .until(|scrape| scrape.all(INFO, &[]).len() == 4096);
    expect_status(&cluster.daemon, "degraded", "over 4096 holders");
    expect_rejected(&cluster, "too_many_series");
}

#[test]
fn a_daemon_outside_kubernetes_has_no_such_source() {
    let cluster = Cluster::start(
        launch().set("kubernetes.enabled", "false"),
        Scenario::h100s(1),
        [chat()],
    );
    let scrape = cluster
        .daemon
        .until(|scrape| scrape.has("hopper_sm_active_ratio"));
    assert!(
        !scrape.has(INFO)
            && scrape
                .all("hopper_source_up", &[("source", "kubelet")])
                .is_empty()
    );
}
