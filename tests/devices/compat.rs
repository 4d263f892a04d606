//! These tests cover dcgm-exporter's series. The names, types and units are those of its
//! `etc/default-counters.csv` at 4.8.2.

use std::collections::BTreeMap;

use hopper_exporter::export::compat;
use hopper_exporter::sample::{Field, Pod};
use hopper_exporter::snapshot::{Device, PodUse, Snapshot};
use standin_nvml::{Scenario, State, uuid};

use crate::fixture::{Backend, Fixture, expect};

const ON: [(&str, &str); 2] = [
    ("compat.dcgm_names", "true"),
    ("kubernetes.node_name", "node-7"),
];
const XID: &str = "DCGM_FI_DEV_XID_ERRORS";

const DEFAULTS: [(&str, &str, f64); 24] = [
    ("DCGM_FI_DEV_SM_CLOCK", "gauge", 1755.0),
    ("DCGM_FI_DEV_MEM_CLOCK", "gauge", 2619.0),
    ("DCGM_FI_DEV_MEMORY_TEMP", "gauge", 63.0),
    ("DCGM_FI_DEV_GPU_TEMP", "gauge", 54.0),
    ("DCGM_FI_DEV_POWER_USAGE", "gauge", 412.5),
    ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "counter", 9e9),
    ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "counter", 25.0),
    ("DCGM_FI_DEV_GPU_UTIL", "gauge", 99.0),
    ("DCGM_FI_DEV_MEM_COPY_UTIL", "gauge", 71.0),
    ("DCGM_FI_DEV_ENC_UTIL", "gauge", 3.0),
    ("DCGM_FI_DEV_DEC_UTIL", "gauge", 4.0),
    (XID, "gauge", 0.0),
    ("DCGM_FI_DEV_FB_FREE", "gauge", 61_000.0),
    ("DCGM_FI_DEV_FB_USED", "gauge", 20_000.0),
    ("DCGM_FI_DEV_FB_RESERVED", "gauge", 559.0),
    ("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "counter", 716.0),
    ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "counter", 24.0),
    ("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "counter", 23.0),
    ("DCGM_FI_DEV_ROW_REMAP_FAILURE", "gauge", 0.0),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gauge", 0.98),
    ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gauge", 0.05),
    ("DCGM_FI_PROF_DRAM_ACTIVE", "gauge", 0.625),
    ("DCGM_FI_PROF_PCIE_TX_BYTES", "gauge", 10_485_760.0),
    ("DCGM_FI_PROF_PCIE_RX_BYTES", "gauge", 20_971_520.0),
];

through_both!(
    the_default_series_have_their_names_units_and_labels,
    under_mig_each_value_appears_once
);

fn the_default_series_have_their_names_units_and_labels(backend: Backend) {
    let scrape = Fixture::start(backend, Scenario::h100s(2), &ON).active(2);
    for (name, kind, value) in DEFAULTS {
        expect(&scrape, name, &[("gpu", "1")], value);
        assert!(
            scrape.text.contains(&format!("# TYPE {name} {kind}\n")),
            "{name}"
        );
    }
    assert_eq!(
        scrape
            .series
            .iter()
            .filter(|series| series.name.starts_with("DCGM_"))
            .count(),
        2 * DEFAULTS.len()
    );
    let uuid = uuid(1);
    let labels = [
        ("gpu", "1"),
        ("UUID", &uuid),
        ("pci_bus_id", "00000000:19:00.0"),
        ("device", "nvidia1"),
        ("modelName", "NVIDIA H100 80GB HBM3"),
        ("Hostname", "node-7"),
        ("hostname", "node-7"),
        ("DCGM_FI_DRIVER_VERSION", "580.95.05"),
    ];
    let expected = BTreeMap::from(labels.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(
        scrape.all("DCGM_FI_DEV_GPU_UTIL", &labels[..1])[0].labels,
        expected
    );
}

fn under_mig_each_value_appears_once(backend: Backend) {
    let scrape = Fixture::start(backend, Scenario::h100s(2).sliced(7), &ON).active(14);
    expect(
        &scrape,
        "DCGM_FI_DEV_FB_USED",
        &[
            ("gpu", "1"),
            ("GPU_I_ID", "3"),
            ("GPU_I_PROFILE", "1g.10gb"),
        ],
        300.0,
    );
    let names = [
        "DCGM_FI_DEV_FB_USED",
        "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
        "DCGM_FI_DEV_POWER_USAGE",
        XID,
    ];
    assert_eq!(
        names.map(|name| scrape.all(name, &[]).len()),
        [14, 14, 2, 2]
    );
}

#[test]
fn they_are_off_by_default() {
    assert!(
        !Fixture::start(Backend::Nvml, Scenario::h100s(1), &[])
            .active(1)
            .text
            .contains("DCGM_")
    );
}

#[test]
fn the_last_xid_outlives_its_gpu() {
    let fixture = Fixture::start(Backend::Nvml, Scenario::h100s(1), &ON);
    fixture.rounds(3, |_| {});
    fixture.node.edit(|scenario| {
        (scenario.gpus[0].state, scenario.gpus[0].xids) = (State::Lost, vec![119, 79])
    });
    let scrape = fixture.daemon.until(|scrape| {
        scrape.value(XID, &[]) == Some(79.0) && !scrape.has("DCGM_FI_DEV_GPU_TEMP")
    });
    expect(
        &scrape,
        XID,
        &[
            ("err_code", "79"),
            ("err_msg", "GPU has fallen off the bus"),
        ],
        79.0,
    );
}

#[test]
fn only_a_sole_holder_is_named() {
    let pod_labels = |pods: &[&str]| {
        let holder = |name: &&str| PodUse {
            pod: Pod {
                namespace: "serving".into(),
                name: name.to_string(),
                ..Pod::default()
            },
            containers: vec!["vllm".into()],
            ..PodUse::default()
        };
        let fields = [(Field::Power, 400.0)].into();
        let holders = pods.iter().map(holder).collect();
        let snapshot = Snapshot {
            gpus: vec![Device {
                fields,
                holders,
                ..Device::default()
            }],
            ..Snapshot::default()
        };
        let series = harness::Scrape::parse(compat::text(&snapshot, "node")).series;
        assert_eq!(series.len(), 1);
        ["namespace", "pod", "container"].map(|name| series[0].labels.get(name).cloned())
    };
    assert_eq!(
        pod_labels(&["a"]),
        ["serving", "a", "vllm"].map(|value| Some(value.into()))
    );
    assert_eq!(pod_labels(&["a", "b"]), [None, None, None]);
    assert_eq!(pod_labels(&[]), [None, None, None]);
}
