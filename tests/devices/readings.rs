//! These tests cover what a healthy node gives, and what odd values cost.

use standin_nvml::Quantity::*;
use standin_nvml::{Answer, Gpu, Scenario, uuid};

use crate::fixture::{Backend, Fixture, POWER, SM_ACTIVE, UP, expect, is, of};

const MIB: f64 = 1_048_576.0;

through_both!(
    eight_gpus_give_every_value_in_base_units,
    sentinels_and_wild_samples_are_dropped_and_counted,
    a_ratio_a_hair_above_one_is_one,
    one_unsupported_counter_costs_only_its_own_series,
    a_value_that_fails_vanishes_and_is_never_zero,
    slow_changing_values_are_read_again,
    a_gpu_before_hopper_gives_what_it_can,
    the_first_values_do_not_wait_for_the_interval,
);

fn eight_gpus_give_every_value_in_base_units(backend: Backend) {
    let scrape = Fixture::start(backend, Scenario::h100s(8), &[]).active(8);
    for index in 0..8 {
        let gpu = index.to_string();
        let uuid = uuid(index);
        let check = |name, label: &[(&str, &str)], value| {
            expect(
                &scrape,
                name,
                &[&[("gpu", gpu.as_str()), ("uuid", &uuid)], label].concat(),
                value,
            );
        };
        check(UP, &[], 1.0);
        check(SM_ACTIVE, &[], 0.6 + f64::from(index) / 100.0);
        check(
            "hopper_achieved_occupancy_ratio",
            &[],
            9.0 / f64::from(60 + index),
        );
        check("hopper_gpu_utilization_ratio", &[], 0.99);
        check("hopper_tensor_active_ratio", &[], 0.05);
        check("hopper_dram_bandwidth_ratio", &[], 0.625);
        check(
            "hopper_pcie_bytes_per_second",
            &[("direction", "transmit")],
            10.0 * MIB,
        );
        check(
            "hopper_pcie_bytes_per_second",
            &[("direction", "receive")],
            20.0 * MIB,
        );
        check(
            "hopper_nvlink_bytes_per_second",
            &[("direction", "transmit")],
            300.0 * MIB,
        );
        check(
            "hopper_nvlink_bytes_per_second",
            &[("direction", "receive")],
            400.0 * MIB,
        );
        check("hopper_memory_used_bytes", &[], 20_000.0 * MIB);
        check("hopper_memory_free_bytes", &[], 61_000.0 * MIB);
        check("hopper_memory_reserved_bytes", &[], 559.0 * MIB);
        check("hopper_memory_total_bytes", &[], 81_559.0 * MIB);
        check("hopper_sm_clock_hertz", &[], 1755e6);
        check("hopper_sm_clock_max_hertz", &[], 1980e6);
        check("hopper_memory_clock_hertz", &[], 2619e6);
        check(POWER, &[], 412.5);
        check("hopper_power_limit_watts", &[], 700.0);
        check("hopper_energy_joules_total", &[], 9e6);
        check("hopper_temperature_celsius", &[], 54.0);
        check("hopper_memory_temperature_celsius", &[], 63.0);
        check(
            "hopper_throttle_seconds_total",
            &[("reason", "power_cap")],
            11.0,
        );
        check(
            "hopper_throttle_seconds_total",
            &[("reason", "sync_boost")],
            12.0,
        );
        check(
            "hopper_throttle_seconds_total",
            &[("reason", "software_thermal")],
            13.0,
        );
        check(
            "hopper_throttle_seconds_total",
            &[("reason", "hardware_thermal")],
            14.0,
        );
        check(
            "hopper_throttle_seconds_total",
            &[("reason", "hardware_power_brake")],
            15.0,
        );
        check("hopper_ecc_errors_total", &[("type", "corrected")], 21.0);
        check("hopper_ecc_errors_total", &[("type", "uncorrected")], 22.0);
        check(
            "hopper_remapped_rows_total",
            &[("cause", "correctable")],
            23.0,
        );
        check(
            "hopper_remapped_rows_total",
            &[("cause", "uncorrectable")],
            24.0,
        );
        check("hopper_pcie_replays_total", &[], 25.0);
        check("hopper_row_remap_pending", &[], 1.0);
        check("hopper_row_remap_failed", &[], 0.0);
        let bus = Gpu::h100(index).pci_bus_id();
        let info = [
            ("model", "NVIDIA H100 80GB HBM3"),
            ("driver_version", "580.95.05"),
            ("compute_capability", "9.0"),
            ("pci_bus_id", &bus),
        ];
        check("hopper_gpu_info", &info, 1.0);
    }
    assert!(!scrape.has("hopper_rejected_total"));
}

fn sentinels_and_wild_samples_are_dropped_and_counted(backend: Backend) {
    let mut scenario = Scenario::h100s(2);
    let bad = [
        (Milliwatts, Answer::Sentinel, POWER),
        (Millijoules, Answer::Sentinel, "hopper_energy_joules_total"),
        (PcieReplays, Answer::Sentinel, "hopper_pcie_replays_total"),
        (TensorPercent, Answer::Nan, "hopper_tensor_active_ratio"),
        (
            DramPercent,
            Answer::Value(4e6),
            "hopper_dram_bandwidth_ratio",
        ),
        (
            OccupancyPercent,
            Answer::Value(-3.0),
            "hopper_achieved_occupancy_ratio",
        ),
        (
            UtilizationPercent,
            Answer::Value(255.0),
            "hopper_gpu_utilization_ratio",
        ),
        (
            MemoryCelsius,
            Answer::Value(0.0),
            "hopper_memory_temperature_celsius",
        ),
    ];
    scenario.gpus[1]
        .answers
        .extend(bad.map(|(quantity, answer, _)| (quantity, answer)));
    let fixture = Fixture::start(backend, scenario, &[]);
    let scrape = fixture.active(2);
    for (.., name) in bad {
        assert_eq!(of(&scrape, name, 1), None, "{name}");
        assert!(of(&scrape, name, 0).is_some(), "{name}");
    }
    assert_eq!(of(&scrape, "hopper_temperature_celsius", 1), Some(54.0));
    assert!(
        scrape.value(
            "hopper_rejected_total",
            &[("source", fixture.source), ("reason", "out_of_range")]
        ) >= Some(1.0)
    );
}

fn a_ratio_a_hair_above_one_is_one(backend: Backend) {
    let mut scenario = Scenario::h100s(1);
    scenario.gpus[0].set(SmPercent, 100.3);
    let scrape = Fixture::start(backend, scenario, &[]).active(1);
    expect(&scrape, SM_ACTIVE, &[], 1.0);
    assert!(!scrape.has("hopper_rejected_total"));
}

fn one_unsupported_counter_costs_only_its_own_series(backend: Backend) {
    let mut scenario = Scenario::h100s(1);
    let missing = [TensorPercent, NvlinkReceiveMib, MemoryCelsius, SmMegahertz];
    scenario.gpus[0]
        .answers
        .retain(|quantity, _| !missing.contains(quantity));
    let scrape = Fixture::start(backend, scenario, &[])
        .daemon
        .until(|scrape| scrape.has(SM_ACTIVE));
    for name in [
        "hopper_tensor_active_ratio",
        "hopper_memory_temperature_celsius",
        "hopper_sm_clock_hertz",
    ] {
        assert!(!scrape.has(name), "{name}");
    }
    expect(&scrape, "hopper_nvlink_bytes_per_second", &[], 300.0 * MIB);
    expect(&scrape, "hopper_dram_bandwidth_ratio", &[], 0.625);
    expect(&scrape, "hopper_energy_joules_total", &[], 9e6);
    expect(&scrape, "hopper_memory_clock_hertz", &[], 2619e6);
}

fn a_value_that_fails_vanishes_and_is_never_zero(backend: Backend) {
    let fixture = Fixture::start(backend, Scenario::h100s(1), &[]);
    fixture.active(1);
    let names = [
        POWER,
        SM_ACTIVE,
        "hopper_power_limit_watts",
        "hopper_pcie_replays_total",
    ];
    let failing = [Milliwatts, SmPercent, LimitMilliwatts, PcieReplays]
        .map(|quantity| (quantity, Answer::Fails));
    fixture
        .node
        .edit(|scenario| scenario.gpus[0].answers.extend(failing));
    fixture.daemon.until(|scrape| {
        assert!(names.iter().all(|name| of(scrape, name, 0) != Some(0.0)));
        names.iter().all(|name| !scrape.has(name)) && scrape.has("hopper_temperature_celsius")
    });
    fixture.status(Some(0), "degraded", "");
    fixture
        .node
        .edit(|scenario| scenario.gpus[0] = Gpu::h100(0));
    fixture
        .daemon
        .until(|scrape| names.iter().all(|name| scrape.has(name)));
    fixture.active(1);
}

fn slow_changing_values_are_read_again(backend: Backend) {
    let fixture = Fixture::start(backend, Scenario::h100s(1), &[]);
    fixture.active(1);
    fixture
        .node
        .edit(|scenario| scenario.gpus[0].set(EccUncorrected, 23.0));
    fixture.daemon.until(|scrape| {
        scrape.value("hopper_ecc_errors_total", &[("type", "uncorrected")]) == Some(23.0)
    });
}

fn a_gpu_before_hopper_gives_what_it_can(backend: Backend) {
    let mut scenario = Scenario::h100s(2);
    scenario.gpus[1] = Gpu::a100(1);
    let fixture = Fixture::start(backend, scenario, &[]);
    fixture.status(Some(1), "degraded", "no SM, tensor, DRAM or link activity");
    let scrape = fixture
        .daemon
        .until(|scrape| is(of(scrape, SM_ACTIVE, 0), 0.6) && is(of(scrape, POWER, 1), 412.5));
    expect(
        &scrape,
        "hopper_gpu_utilization_ratio",
        &[("gpu", "1")],
        0.99,
    );
    expect(
        &scrape,
        "hopper_gpu_info",
        &[("gpu", "1"), ("compute_capability", "8.0")],
        1.0,
    );
    for name in [
        SM_ACTIVE,
        "hopper_tensor_active_ratio",
        "hopper_achieved_occupancy_ratio",
    ] {
        assert_eq!(of(&scrape, name, 1), None, "{name}");
    }
}

fn the_first_values_do_not_wait_for_the_interval(backend: Backend) {
    let scrape = Fixture::start(backend, Scenario::h100s(1), &[("interval", "10m")]).active(1);
    expect(&scrape, SM_ACTIVE, &[], 0.6);
}
