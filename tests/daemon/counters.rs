//! These tests cover PM sampling and its child process.

use std::path::Path;
use std::time::Instant;

use harness::{compile, eventually};
use standin_nvml::{Quantity, Scenario, uuid};

use crate::fixture::{Fixture, await_state, on_gpu, text};

const THROUGHPUT: &str = "hopper_sm_throughput_ratio";

#[test]
fn each_gpu_gets_its_views_without_the_first_sample() {
    let fixture = Fixture::new(Scenario::h100s(2));
    let daemon = fixture.sampling(&["serve"]).start();
    let scrape = daemon.until(|scrape| scrape.all(THROUGHPUT, &[]).len() == 2);
    let stall = scrape.value(
        "hopper_warp_stall_ratio",
        &[("gpu", "1"), ("reason", "long_scoreboard")],
    );
    for (value, expected) in [
        (stall, 0.75),
        (on_gpu(&scrape, THROUGHPUT, 1), 0.08),
        (on_gpu(&scrape, "hopper_l2_hit_ratio", 1), 0.02),
    ] {
        assert!(
            (value.unwrap() - expected).abs() < 1e-9,
            "{value:?} is not {expected}"
        );
    }
}

#[test]
fn the_counters_are_held_a_tenth_of_the_time_at_most() {
    let fixture = Fixture::new(Scenario::h100s(1));
    let start = Instant::now();
    let daemon = fixture.sampling(&["serve"]).start();
    let held = |scrape: &_| on_gpu(scrape, "hopper_counters_held_seconds_total", 0);
    let first = held(&daemon.until(|scrape| held(scrape).is_some())).unwrap();
    daemon.until(|scrape| held(scrape) > Some(first));
    // The period alone would have the second window start after one second.
    assert!(first > 0.2 && start.elapsed().as_secs_f64() > 10.0 * first);
}

#[test]
fn a_workload_that_starts_after_the_daemon_does_not_wait_a_period() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture
        .node
        .edit(|node| node.gpus[0].set(Quantity::SmPercent, 0.0));
    fixture.libraries.set_fault("idle");
    let daemon = fixture
        .sampling(&["serve"])
        .set("counters.period", "1h")
        .start();
    assert!(
        !daemon
            .until(|scrape| on_gpu(scrape, THROUGHPUT, 0) == Some(0.0))
            .has("hopper_warp_stall_ratio")
    );
    fixture.libraries.set_fault("");
    fixture
        .node
        .edit(|node| node.gpus[0].set(Quantity::SmPercent, 65.0));
    let scrape = daemon.until(|scrape| scrape.has("hopper_warp_stall_ratio"));
    assert!((on_gpu(&scrape, THROUGHPUT, 0).unwrap() - 0.08).abs() < 1e-9);
}

#[test]
fn one_unsupported_counter_costs_only_its_own_series() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture.libraries.set_fault("no-stalls");
    let daemon = fixture.sampling(&["serve"]).start();
    assert!(await_state(&daemon, "counters", 0, "degraded", "long_scoreboard").contains("13.4"));
    let scrape = daemon.until(|scrape| scrape.has(THROUGHPUT));
    assert!(scrape.has("hopper_l2_hit_ratio") && !scrape.has("hopper_warp_stall_ratio"));
}

#[test]
fn a_chip_that_is_newer_than_cupti_is_sampled_too() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture.libraries.set_fault("future-chip");
    let scrape = fixture
        .sampling(&["serve"])
        .start()
        .until(|scrape| scrape.has(THROUGHPUT));
    assert!((on_gpu(&scrape, THROUGHPUT, 0).unwrap() - 0.08).abs() < 1e-9);
}

#[test]
fn without_sys_admin_or_cupti_the_other_views_go_on() {
    let fixture = Fixture::new(Scenario::h100s(1));
    for (fault, launch, reason) in [
        (
            "unprivileged",
            fixture.sampling(&["serve"]),
            "CAP_SYS_ADMIN",
        ),
        ("refused", fixture.sampling(&["serve"]), "CAP_SYS_ADMIN"),
        ("", fixture.launch(&["serve"]), "cannot load libcupti"),
    ] {
        fixture.libraries.set_fault(fault);
        let daemon = launch.start();
        await_state(&daemon, "counters", 0, "absent", reason);
        assert!(
            !daemon
                .until(|scrape| scrape.has("hopper_tensor_active_ratio"))
                .has(THROUGHPUT)
        );
    }
}

#[test]
fn a_cupti_that_is_too_new_for_the_driver_is_absent_and_not_broken() {
    for (driver, state, words) in [
        ("570.172.08", "absent", "driver to 580"),
        ("580.95.05", "broken", "code 15"),
    ] {
        let fixture = Fixture::new(Scenario {
            driver_version: driver.into(),
            ..Scenario::h100s(1)
        });
        let [source, library] =
            ["cupti.c", "cupti.so"].map(|name| fixture.folder.path().join(name));
        std::fs::write(&source, "int cuptiProfilerInitialize(void) { return 15; }").unwrap();
        let rest = fixture.libraries.cupti();
        compile(
            &source,
            &library,
            &["-shared", "-Wl,--no-as-needed", rest.to_str().unwrap()],
        );
        let daemon = fixture
            .launch(&["serve"])
            .set("counters.library", library)
            .start();
        await_state(&daemon, "counters", 0, state, words);
    }
}

#[test]
fn a_failing_child_costs_one_gpu_its_window_and_is_tried_again() {
    for (fault, reason) in [
        ("segfault", "SIGSEGV"),
        ("overflow", "overflowed"),
        ("busy", "another profiler"),
    ] {
        let fixture = Fixture::new(Scenario::h100s(2));
        fixture.libraries.set_fault(&format!("{fault} {}", uuid(0)));
        let daemon = fixture.sampling(&["serve"]).start();
        await_state(&daemon, "counters", 0, "broken", reason);
        let scrape = daemon.until(|scrape| on_gpu(scrape, THROUGHPUT, 1).is_some());
        assert_eq!(
            (
                on_gpu(&scrape, THROUGHPUT, 0),
                on_gpu(&scrape, "hopper_gpu_up", 0)
            ),
            (None, Some(1.0))
        );
        fixture.libraries.set_fault("");
        daemon.until(|scrape| on_gpu(scrape, THROUGHPUT, 0).is_some());
    }
}

#[test]
fn wild_counters_are_dropped_and_counted() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture.libraries.set_fault("wild");
    let scrape = fixture
        .sampling(&["serve"])
        .start()
        .until(|scrape| scrape.has("hopper_warp_stall_ratio"));
    assert!(!scrape.has(THROUGHPUT) && !scrape.has("hopper_l2_hit_ratio"));
    assert!(
        scrape.value(
            "hopper_rejected_total",
            &[("source", "counters"), ("reason", "out_of_range")]
        ) >= Some(1.0)
    );
}

#[test]
fn mig_is_left_alone() {
    let fixture = Fixture::new(Scenario::h100s(1).sliced(2));
    await_state(
        &fixture.sampling(&["serve"]).start(),
        "counters",
        1,
        "absent",
        "MIG",
    );
    assert!(fixture.libraries.samplers().is_empty());
}

fn runs(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}/exe")).exists()
}

#[test]
fn a_pause_ends_a_hung_child_and_expires() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture.libraries.set_fault("hang");
    let daemon = fixture.sampling(&["serve"]).start();
    let sampler = eventually(|| fixture.libraries.samplers().pop()).unwrap();
    let paused = daemon.control(&["pause", "--for", "1h"]);
    assert!(paused.status.success(), "{}", text(&paused));
    assert!(!runs(sampler) && !fixture.node.is_initialized());
    daemon.until(|scrape| scrape.value("hopper_paused", &[]) == Some(1.0));
    fixture.libraries.set_fault("");
    assert!(
        daemon
            .control(&["pause", "--for", "100ms"])
            .status
            .success()
    );
    daemon
        .until(|scrape| scrape.value("hopper_paused", &[]) == Some(0.0) && scrape.has(THROUGHPUT));
}

#[test]
fn the_child_does_not_outlive_a_killed_daemon() {
    let fixture = Fixture::new(Scenario::h100s(1));
    fixture.libraries.set_fault("hang");
    let daemon = fixture.sampling(&["serve"]).start();
    let sampler = eventually(|| fixture.libraries.samplers().pop()).unwrap();
    assert!(runs(sampler));
    drop(daemon);
    assert!(eventually(|| (!runs(sampler)).then_some(())).is_some());
}
