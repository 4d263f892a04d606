//! These tests cover MIG: one series per thing measured, and re-slicing while the daemon runs.

use harness::Scrape;
use standin_nvml::{Instance, Scenario, mig_uuid};

use crate::fixture::{Backend, Fixture, LONG_INTERVAL, POWER, SM_ACTIVE, UP, expect, is, of};

const MEMORY: &str = "hopper_memory_used_bytes";

through_both!(
    fifty_six_instances_give_no_duplicate_and_no_zero,
    reslicing_is_followed_while_running,
    compute_instances_count_as_their_gpu_instance,
);

fn instances(scrape: &Scrape, name: &str, gpu: &str) -> Vec<String> {
    let all = scrape.all(name, &[("gpu", gpu)]);
    all.iter()
        .map(|series| {
            series
                .labels
                .get("gpu_instance")
                .map_or("whole", String::as_str)
                .into()
        })
        .collect()
}

fn fifty_six_instances_give_no_duplicate_and_no_zero(backend: Backend) {
    let fixture = Fixture::start(backend, Scenario::h100s(8).sliced(7), &[LONG_INTERVAL]);
    let scrape = fixture.active(56);
    for (gpu, id) in (0..8).flat_map(|gpu| (1..=7).map(move |id| (gpu, id))) {
        let index = gpu.to_string();
        let instance = id.to_string();
        let labels = [("gpu", index.as_str()), ("gpu_instance", &instance)];
        expect(
            &scrape,
            SM_ACTIVE,
            &labels,
            f64::from(10 * id + gpu) / 100.0,
        );
        expect(&scrape, MEMORY, &labels, f64::from(id) * 104_857_600.0);
        expect(
            &scrape,
            "hopper_gpu_info",
            &[labels[0], labels[1], ("mig_profile", "1g.10gb")],
            1.0,
        );
    }
    let series = [
        UP,
        MEMORY,
        POWER,
        "hopper_energy_joules_total",
        "hopper_pcie_bytes_per_second",
    ];
    assert_eq!(
        series.map(|name| scrape.all(name, &[]).len()),
        [64, 56, 8, 8, 16]
    );
    assert!(!scrape.has("hopper_gpu_utilization_ratio") && !scrape.has("hopper_rejected_total"));
    let last = &fixture.daemon.report()["gpus"][63]["instance"];
    assert_eq!(
        (&last["sms"], &last["uuids"][0]),
        (&16.into(), &mig_uuid(7, 7).into())
    );
}

fn reslicing_is_followed_while_running(backend: Backend) {
    let fixture = Fixture::start(backend, Scenario::h100s(2), &[]);
    fixture.active(2);
    let slices = |layout: &[(u32, u32)]| {
        Some(
            layout
                .iter()
                .map(|&(id, size)| Instance::new(1, id, size))
                .collect(),
        )
    };
    for (layout, expected) in [
        (slices(&[(1, 1), (2, 1), (3, 1)]), &["1", "2", "3"][..]),
        (
            slices(&[(1, 1), (2, 1), (3, 1), (4, 2)]),
            &["1", "2", "3", "4"],
        ),
        (slices(&[]), &[]),
        (slices(&[(2, 3), (5, 4)]), &["2", "5"]),
        (None, &["whole"]),
    ] {
        fixture
            .node
            .edit(|scenario| scenario.gpus[1].instances = layout);
        let listed = 1 + expected.iter().filter(|&&id| id != "whole").count();
        let scrape = fixture.daemon.until(|scrape| {
            assert!(
                scrape
                    .all(SM_ACTIVE, &[])
                    .iter()
                    .all(|series| series.value > 0.1)
            );
            instances(scrape, SM_ACTIVE, "1") == expected
                && instances(scrape, UP, "1").len() == listed
                && is(of(scrape, SM_ACTIVE, 0), 0.6)
                && is(of(scrape, POWER, 1), 412.5)
        });
        if expected.contains(&"5") {
            expect(
                &scrape,
                "hopper_gpu_info",
                &[("gpu_instance", "2"), ("mig_profile", "3g.30gb")],
                1.0,
            );
        }
    }
    fixture
        .daemon
        .until(|scrape| is(of(scrape, "hopper_gpu_utilization_ratio", 1), 0.99));
}

fn compute_instances_count_as_their_gpu_instance(backend: Backend) {
    let mut scenario = Scenario::h100s(1);
    let uuids = [11, 12, 13].map(|id| mig_uuid(0, id));
    scenario.gpus[0].instances = Some(vec![Instance {
        uuids: uuids.to_vec(),
        ..Instance::new(0, 2, 3)
    }]);
    let fixture = Fixture::start(backend, scenario, &[]);
    assert_eq!(instances(&fixture.active(1), MEMORY, "0"), ["2"]);
    let expected = serde_json::json!({"id": 2, "uuids": uuids, "profile": "3g.30gb", "sms": 48});
    assert_eq!(fixture.daemon.report()["gpus"][1]["instance"], expected);
}
