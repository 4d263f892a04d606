//! These tests judge recordings from an H200.

use std::path::PathBuf;

use harness::Launch;
use hopper_exporter::recording::{Reader, summarize};
use hopper_exporter::sample::Event;
use hopper_exporter::snapshot::{Cause, State};
use hopper_exporter::store::Store;

const EXPECTED: [(&str, State, Option<Cause>); 7] = [
    ("decode-1", State::MemoryBound, Some(Cause::Bytes)),
    ("decode-8", State::MemoryBound, Some(Cause::Bytes)),
    ("decode-9", State::MemoryBound, Some(Cause::Bytes)),
    ("decode-32", State::MemoryBound, Some(Cause::Bytes)),
    ("prefill", State::ComputeBound, Some(Cause::Precision)),
    ("small-eager", State::HostBound, Some(Cause::Gaps)),
    ("idle", State::Idle, None),
];

fn path(name: &str) -> PathBuf {
    format!("recordings/{name}.jsonl.gz").into()
}

/// Returns the state after each reading, from the events that are kept. The first second is left
/// out: it holds the end of the workload's start-up.
fn states(name: &str, keep: fn(&Event) -> bool) -> Vec<Option<State>> {
    let reader = Reader::open(&path(name)).unwrap();
    let mut store = Store::new(reader.periods(), true);
    let mut states = Vec::new();
    for sample in reader
        .map(Result::unwrap)
        .filter(|sample| keep(&sample.event))
    {
        store.apply(&sample);
        if matches!(sample.event, Event::Reading(_)) && sample.at > 1.0 {
            states.push(
                store.snapshot(sample.at).gpus[0]
                    .verdict
                    .as_ref()
                    .map(|verdict| verdict.state),
            );
        }
    }
    states
}

#[test]
fn each_recording_gets_its_verdict_and_its_first_fix() {
    for (name, state, cause) in EXPECTED {
        let verdict = summarize(&path(name))
            .unwrap()
            .gpus
            .remove(0)
            .verdict
            .unwrap();
        assert_eq!(
            (verdict.state, verdict.losses.first().map(|loss| loss.cause)),
            (state, cause),
            "{name}"
        );
    }
}

#[test]
fn the_verdict_holds_at_every_reading_with_all_sources_or_nvml_alone() {
    let nvml_alone = |event: &Event| matches!(event, Event::Inventory { .. } | Event::Reading(_));
    for (name, state, _) in EXPECTED {
        for states in [states(name, |_| true), states(name, nvml_alone)] {
            assert!(
                states.len() >= 5 && states.iter().all(|&one| one == Some(state)),
                "{name}: {states:?}"
            );
        }
    }
}

#[test]
fn the_verdict_is_a_metric() {
    let launch = Launch::new([
        "serve",
        "--speed",
        "100",
        "--once",
        "--replay",
        "recordings/prefill.jsonl.gz",
    ]);
    let scrape = launch.start().until(|scrape| {
        scrape
            .value("hopper_verdict", &[("verdict", "compute_bound")])
            .is_some()
    });
    assert_eq!(scrape.value("hopper_verdict", &[]), Some(1.0));
}
