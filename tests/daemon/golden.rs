//! These tests cover the public names and values, on real recordings.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use harness::{Launch, Scrape, eventually};

use crate::fixture::{in_repository, recording};

const VIEWS: [&str; 15] = [
    "sm_throughput",
    "sm_active",
    "gpu_utilization",
    "sm_coverage",
    "achieved_occupancy",
    "occupancy_of_limit",
    "occupancy_limiter",
    "warp_stall",
    "tensor_active",
    "dram_bandwidth",
    "fragment_fill",
    "fragment_fill_m64",
    "wave_efficiency",
    "l2_fit",
    "l2_hit",
];

fn at_end_of(name: &str) -> Scrape {
    let path = recording(name);
    let daemon = Launch::new(
        ["serve", "--once", "--speed", "inf", "--replay"]
            .map(OsStr::new)
            .into_iter()
            .chain([path.as_os_str()]),
    )
    .start();
    eventually(|| {
        daemon
            .log()
            .contains("the recording has ended")
            .then_some(())
    })
    .unwrap();
    daemon.scrape()
}

fn assert_all_views(scrape: &Scrape, gpus: usize) {
    for view in VIEWS {
        for name in [
            "ratio",
            "numerator_seconds_total",
            "denominator_seconds_total",
        ]
        .map(|part| format!("hopper_{view}_{part}"))
        {
            let uuids: BTreeSet<_> = scrape
                .all(&name, &[])
                .iter()
                .map(|series| &series.labels["uuid"])
                .collect();
            assert_eq!(uuids.len(), gpus, "{name}");
        }
    }
}

/// `UPDATE_GOLDEN=1 cargo test golden` rewrites the file. A series that leaves it is a broken promise.
#[test]
fn the_scrape_is_the_golden_one() {
    let path = in_repository("tests/support/data/golden/scrape.txt");
    let scrape = at_end_of("decode-9");
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, &scrape.text).unwrap();
    }
    let golden = std::fs::read_to_string(path).unwrap();
    assert_eq!(
        scrape
            .text
            .lines()
            .zip(golden.lines())
            .find(|(got, expected)| got != expected),
        None
    );
    assert_eq!(scrape.text.len(), golden.len());
}

#[test]
fn decode_and_prefill_have_every_view_and_the_counted_fill() {
    assert_all_views(&at_end_of("prefill"), 1);
    for (rows, fill) in [(1, 0.125), (8, 1.0), (9, 0.5625)] {
        let scrape = at_end_of(&format!("decode-{rows}"));
        assert_all_views(&scrape, 1);
        let of_gemms = scrape.value("hopper_family_fragment_fill_ratio", &[("family", "nvjet")]);
        assert!((of_gemms.unwrap() - fill).abs() < 1e-9);
        // cuDNN's attention has no fill, and counts as empty.
        let [all, known] = ["fragment_fill", "tensor_fill_known"]
            .map(|view| scrape.value(&format!("hopper_{view}_ratio"), &[]).unwrap());
        assert!(known < 0.99 && (all - fill * known).abs() < 1e-9);
        assert!(
            (scrape.value("hopper_fragment_fill_m64_ratio", &[]).unwrap() - f64::from(rows) / 64.0)
                .abs()
                < 1e-9
        );
    }
}

#[test]
fn an_idle_gpu_has_no_fill_and_no_stall_shares() {
    let scrape = at_end_of("idle");
    assert!(!scrape.has("hopper_fragment_fill_ratio") && !scrape.has("hopper_warp_stall_ratio"));
    assert_eq!(
        scrape.value("hopper_source_up", &[("source", "probe")]),
        Some(1.0)
    );
}

#[test]
fn the_demo_is_marked_and_shows_each_gpu_at_its_own_offset() {
    let daemon = Launch::new(["demo", "--gpus", "3"]).start();
    let scrape = daemon.until(|scrape| {
        scrape
            .all("hopper_occupancy_of_limit_numerator_seconds_total", &[])
            .len()
            == 3
    });
    assert_all_views(&scrape, 3);
    assert_eq!(scrape.value("hopper_replay", &[]), Some(1.0));
    let count = |engine| {
        scrape
            .all("hopper_engine_info", &[("engine", engine)])
            .len()
    };
    assert_eq!(["sglang", "vllm"].map(count), [1, 2]);
    // One of the three lies on the MoE, whose fill is about a third.
    let fills = scrape.all("hopper_fragment_fill_ratio", &[]);
    assert_eq!(fills.iter().filter(|series| series.value < 0.6).count(), 1);
    assert_eq!(scrape.all("hopper_phase_mfu_ratio", &[]).len(), 6);
    assert!(scrape.series.len() <= 3 * 500);
}
