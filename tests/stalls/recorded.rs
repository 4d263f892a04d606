//! The logs and readings of real engines on an H100 or H200, which `validation.engine.stalls` made stall.

use std::path::PathBuf;

use hopper_exporter::recording::{Reader, summarize};
use hopper_exporter::snapshot::SlowCause::{Compile, CpuWait, Gc, Host, OtherRank};
use hopper_exporter::snapshot::{State, WaitsFor};
use hopper_exporter::store::Store;

use crate::fixture::in_repository;

fn logs(name: &str) -> PathBuf {
    in_repository(&format!("tests/support/data/adapters/{name}-logs.jsonl.gz"))
}

#[test]
fn each_cause_gets_the_time_that_another_clock_measured() {
    let gpu = summarize(&logs("sglang-llama-stalls"))
        .unwrap()
        .gpus
        .remove(0);
    let lost = gpu.stalls.unwrap().totals.slow;
    // The first requests compiled for 0.34 s. The busy loop took half of the CPU, and the GPU hardly noticed.
    for (cause, seconds) in [
        (Compile, 1.41 + 0.34),
        (Gc, 0.405),
        (Host, 2.0),
        (CpuWait, 0.042),
    ] {
        assert!((lost[&cause].seconds - seconds).abs() < 0.04, "{lost:?}");
    }
    assert_eq!(gpu.slow_steps[1].detail.as_deref(), Some("add_constant"));
}

#[test]
fn under_both_engines_each_cause_is_named_and_four_busy_loops_too() {
    for (engine, seconds) in [
        ("sglang", [1.393, 0.459, 2.0, 7.5]),
        ("vllm36", [1.634, 0.602, 2.0, 7.416]),
    ] {
        let mut summary = summarize(&logs(&format!("{engine}-h200-llama-stalls"))).unwrap();
        let gpu = summary.gpus.remove(0);
        let lost = gpu.stalls.unwrap().totals.slow;
        for (cause, seconds) in [Compile, Gc, Host, CpuWait].into_iter().zip(seconds) {
            let share = lost[&cause].seconds / seconds;
            assert!((0.98..1.07).contains(&share), "{engine}: {lost:?}");
            // The loops' cost is the difference of two runs, and so less exact.
            let error = (lost[&cause].seconds - seconds).abs();
            assert!(cause == CpuWait || error < 0.04, "{engine}: {lost:?}");
        }
        assert_eq!(gpu.slow_steps[1].detail.as_deref(), Some("add_constant"));
    }
}

#[test]
fn a_stopped_rank_is_named_on_the_other() {
    let gpu = summarize(&logs("vllm26-llama-tp2-stopped"))
        .unwrap()
        .gpus
        .remove(0);
    let mut causes: Vec<_> = gpu
        .slow_steps
        .iter()
        .map(|step| (step.rank, step.cause))
        .collect();
    causes.sort();
    assert_eq!(causes, [(Some(0), CpuWait), (Some(1), OtherRank)]);
}

#[test]
fn a_kernel_that_spins_for_45_seconds_is_stuck_within_30_and_then_no_more() {
    let reader = Reader::open(&logs("vllm26-llama-stuck")).unwrap();
    let mut store = Store::new(reader.periods(), true);
    let stuck: Vec<_> = reader
        .map(Result::unwrap)
        .map(|sample| {
            store.apply(&sample);
            store
                .snapshot(sample.at)
                .gpus
                .pop()
                .and_then(|gpu| gpu.stuck)
        })
        .collect();
    let first = stuck.iter().flatten().next().unwrap();
    assert!(
        first.seconds < 30.0 && first.waits_for == WaitsFor::Gpu,
        "{first:?}"
    );
    assert_eq!(stuck.last(), Some(&None));
}

#[test]
fn a_recording_that_ends_ten_seconds_into_a_hang_does_not_call_it_waiting() {
    let path = in_repository("tests/support/data/adapters/vllm36-llama-overdue.jsonl.gz");
    let gpu = summarize(&path).unwrap().gpus.remove(0);
    assert_eq!(gpu.verdict.unwrap().state, State::SlowSteps);
    let [step] = &gpu.slow_steps[..] else {
        panic!("{:?}", gpu.slow_steps);
    };
    assert!((step.seconds - 9.81).abs() < 0.01, "{step:?}");
    let start = "it had not ended; the host waited for the GPU";
    assert!(step.detail.as_ref().unwrap().starts_with(start), "{step:?}");
}

#[test]
fn a_hang_that_is_over_keeps_its_last_launch_and_its_stack() {
    let gpu = summarize(&logs("vllm26-llama-stuck"))
        .unwrap()
        .gpus
        .remove(0);
    let detail = gpu.slow_steps[0].detail.as_ref().unwrap();
    let start = "the host waited for the GPU; the last launch was _post_update_kernel; \
                 the thread was in cuda/streams.py:synchronize < ";
    assert!(detail.starts_with(start), "{detail}");
}

#[test]
fn requests_that_wait_for_sglangs_prompts_lose_that_time_too() {
    let clip = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("recordings/sglang-llama-chat.jsonl.gz");
    let device = summarize(&clip).unwrap().gpus.remove(0);
    // Prompts take 54% of the time, and nearly all requests decode.
    let share = device.stalls.unwrap().prompt_share().unwrap();
    assert!((0.45..0.6).contains(&share), "{share}");
}
