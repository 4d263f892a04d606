//! This test covers the eight ranks of one replica, each of which opens every GPU.

use standin_nvml::{Scenario, uuid};

use crate::fixture::{Fixture, on_gpu};
use crate::tenant::{Process, trace};

const RANKS: u32 = 8;

#[test]
fn each_gpu_gets_the_work_of_its_rank_and_no_other_ranks_idleness() {
    let fixture = Fixture::new(Scenario::h100s(RANKS));
    let ranks: Vec<_> = (0..RANKS).map(|_| Process::start(&fixture)).collect();
    fixture.node.edit(|node| {
        for gpu in &mut node.gpus {
            gpu.pids = ranks.iter().map(Process::pid).collect();
        }
    });
    let launch = fixture.launch(&["serve"]).set("probe.period", "1h");
    let daemon = launch.start();
    daemon.until(|scrape| scrape.all("hopper_source_up", &[("source", "probe")]).len() == 8);
    let mut window: serde_json::Value = serde_json::from_slice(&trace(&uuid(0), |_| {})).unwrap();
    // Rank N works on GPU N, and launches N + 1 kernels of 1 µs there.
    let mut answer = |rank: u32| -> Vec<u8> {
        let each = (0..RANKS).flat_map(|gpu| {
            let launches = (0..=rank).filter(|_| gpu == rank);
            let launches = launches.map(|index| serde_json::json!([0, index * 1000, 1000, 0]));
            window["trace"]["uuid"] = uuid(gpu)[4..].into();
            window["trace"]["launches"] = launches.collect();
            hopper_protocol::encode(&window).unwrap()
        });
        each.collect()
    };
    let mut tenants: Vec<_> = ranks.iter().map(|rank| rank.connect(1).unwrap()).collect();
    for (rank, tenant) in (0..).zip(&mut tenants) {
        tenant.answer(&answer(rank));
    }
    let scrape = daemon.until(|scrape| {
        (0..RANKS).all(|gpu| {
            on_gpu(scrape, "hopper_kernel_launches_total", gpu) == Some(f64::from(gpu + 1))
        })
    });
    for gpu in 0..RANKS {
        let labels = [("uuid", &*uuid(gpu)), ("source", "probe")];
        let sampled = scrape.value("hopper_sampled_seconds_total", &labels);
        assert_eq!(sampled, Some(f64::from(gpu + 1) / 1e6));
    }
    assert!(!scrape.has("hopper_rejected_total"));
}
