//! A pod that has been replaced, and which GPU of a node is shown.

use std::path::PathBuf;

use harness::{Launch, eventually};
use hopper_exporter::explain::select::first_of_interest;
use hopper_exporter::recording::summarize;
use hopper_exporter::sample::{Event, Field, Sender};
use hopper_protocol::{Evidence, Overdue, StepLog};
use serde_json::Value;

use crate::fixture::text;
use crate::history::holder;
use crate::node::{Node, USUAL_US, decode, sender, stalled};

const WORKS: &[(Field, f64)] = &[
    (Field::Utilization, 1.0),
    (Field::DramActive, 0.6),
    (Field::TensorActive, 0.1),
];

fn steady() -> StepLog {
    StepLog {
        steps: vec![decode(USUAL_US); 10],
        ..StepLog::default()
    }
}

fn collected() -> StepLog {
    stalled(Evidence {
        gc_us: 1_000_000,
        ..Evidence::default()
    })
}

/// On GPU 1, `old` stalls twice in 10 s, and then `new` runs well for 20 s.
fn replaced(folder: &tempfile::TempDir) -> PathBuf {
    let mut node = Node::new(2);
    for (connection, name, log, rounds) in [(7, "old", collected(), 2), (8, "new", steady(), 4)] {
        for _ in 0..rounds {
            let mut holders = vec![holder(0, "other"), holder(1, name)];
            holders[1].pod.uid = Some(name.into());
            node.send(Event::Pods { holders });
            node.read(WORKS);
            let from = Sender {
                connection,
                pod_uid: Some(name.into()),
                ..sender(1)
            };
            node.log_from(from, log.clone());
        }
        node.send(Event::ProbeGone { connection });
    }
    let path = folder.path().join("replaced.jsonl");
    std::fs::write(&path, crate::node::lines(&node.samples)).unwrap();
    path
}

fn run(args: &[&str]) -> String {
    let output = harness::command().args(args).output().unwrap();
    assert!(output.status.success(), "{}", text(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the steps, the slow steps and the seconds of the pod's one GPU.
fn figures(args: &[&str]) -> [f64; 3] {
    let report = run(&[&["explain", "--json"], args].concat());
    let report: Value = serde_json::from_str(&report).unwrap();
    let [gpu] = &report["gpus"].as_array().unwrap()[..] else {
        panic!("{report}");
    };
    [
        gpu["stalls"]["totals"]["steps"].as_f64().unwrap(),
        gpu["slow_steps"].as_array().unwrap().len() as f64,
        gpu["span"]["seconds"].as_f64().unwrap(),
    ]
}

const PODS: [(&str, [f64; 3]); 2] = [
    ("secret-team/old", [6.0, 2.0, 10.0]),
    ("secret-team/new", [40.0, 0.0, 20.0]),
];

#[test]
fn in_a_recording_each_pod_has_its_own_steps() {
    let folder = tempfile::tempdir().unwrap();
    let path = replaced(&folder);
    for (pod, right) in PODS {
        assert_eq!(figures(&[path.to_str().unwrap(), "--pod", pod]), right);
    }
    let holders = summarize(&path).unwrap().gpus.remove(1).holders;
    let names: Vec<_> = holders.iter().map(|one| &one.pod.name).collect();
    assert_eq!(names, ["new", "old"]);
}

#[test]
fn a_replays_past_is_explained_saved_and_drawn_by_pod() {
    let folder = tempfile::tempdir().unwrap();
    let path = replaced(&folder).display().to_string();
    let daemon = Launch::new(["serve", "--replay", &path, "--once", "--speed", "inf"]).start();
    let steps = || daemon.report()["gpus"][1]["stalls"]["totals"]["steps"].as_u64();
    eventually(|| (steps() == Some(46)).then_some(())).unwrap();
    let saved = folder.path().join("saved.jsonl.gz").display().to_string();
    let record = |option, wanted| {
        let from = &daemon.address;
        run(&[
            "record", &saved, "--last", "5m", "--from", from, option, wanted,
        ]);
        let found = figures(&[&saved]);
        std::fs::remove_file(&saved).unwrap();
        found
    };
    for (pod, right) in PODS {
        assert_eq!(
            figures(&[&daemon.address, "--last", "5m", "--pod", pod]),
            right
        );
        assert_eq!(record("--pod", pod), right);
        let (status, trace) = daemon.get(&format!("/trace.json?pod={pod}&anonymous=false"));
        assert!(status == 200 && trace.contains(pod), "{trace}");
    }
    let listed = |args: &[&str]| figures(&[&[daemon.address.as_str()], args].concat())[1];
    assert_eq!(listed(&["--gpu", "1"]), 2.0);
    assert_eq!(listed(&["--pod", "secret-team/new"]), 0.0);
    assert_eq!(record("--gpu", "1"), [46.0, 2.0, 30.0]);
    let (status, reason) = daemon.get("/trace.json?pod=secret-team/old&last=15s");
    assert_eq!(status, 404);
    assert!(
        reason.contains("known: secret-team/new, secret-team/other"),
        "{reason}"
    );
}

#[test]
fn the_gpu_that_is_shown_is_the_stuck_one_or_else_the_one_that_lost_most() {
    let mut node = Node::new(4);
    let shown = |node: &Node| first_of_interest(&node.snapshot()).unwrap().gpu.index;
    node.read(WORKS);
    let mut hiccup = collected();
    hiccup.steps[1].duration_us = 50_000;
    node.log(1, hiccup);
    assert_eq!(shown(&node), 0);
    [1, 2, 2]
        .into_iter()
        .for_each(|gpu| node.log(gpu, collected()));
    assert_eq!(shown(&node), 2);
    let overdue = Some(Overdue {
        step: decode(20_000_000),
        ..Overdue::default()
    });
    node.log(
        3,
        StepLog {
            overdue,
            ..StepLog::default()
        },
    );
    assert_eq!(shown(&node), 3);
}
