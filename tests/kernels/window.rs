//! This module builds trace windows.

use hopper_exporter::kernel::Role;
use hopper_exporter::step::{TraceViews, of_trace};
use hopper_exporter::view::KernelViews;
use hopper_protocol::{DataType, DeviceLimits, GemmCall, Kernel, Launch, TraceWindow};
use proptest::test_runner::{Config, RngSeed};

use crate::names::named;

pub const H200: DeviceLimits = DeviceLimits {
    compute_capability: [9, 0],
    sms: 132,
    l2_bytes: 60 << 20,
    threads_per_sm: 2048,
    blocks_per_sm: 32,
    registers_per_sm: 65_536,
    shared_bytes_per_sm: 233_472,
    reserved_shared_bytes_per_block: 1024,
};

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(9410),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
pub fn assert_near(value: Option<f64>, wanted: f64) {
    assert!(
        value.is_some_and(|value| (value - wanted).abs() < 1e-9),
        "{value:?} is not {wanted}"
    );
}

/// Returns the kernel with this key in `names.tsv`.
pub fn kernel(key: &str, blocks: u32) -> Kernel {
    Kernel {
        name: named(key),
        grid: [blocks, 1, 1],
        block: [128, 1, 1],
        registers: 32,
        ..Kernel::default()
    }
}

pub fn call(rows: u64, features: u64, depth: u64) -> GemmCall {
    let a = DataType::Bf16;
    let b = DataType::Bf16;
    let d = DataType::Bf16;
    GemmCall {
        m: features,
        n: rows,
        k: depth,
        batch: 1,
        a,
        b,
        d,
        tile: None,
        splits: 1,
    }
}

/// Returns what cuBLAS launches for a decode step's QKV projection.
pub fn nvjet(rows: u64, features: u64, depth: u64) -> Kernel {
    Kernel {
        name: format!(
            "nvjet_sm90_tst_64x{}_64x16_4x1_v_bz_TNT",
            rows.next_multiple_of(8)
        ),
        grid: [4, 24, 1],
        block: [384, 1, 1],
        cluster: Some([4, 1, 1]),
        max_active_blocks: None,
        max_active_clusters: Some(30),
        registers: 168,
        shared_bytes: 164_308,
        shared_config_bytes: Some(167_936),
        gemm: Some(call(rows, features, depth)),
        tensor_maps: Vec::new(),
    }
}

pub fn window(kernels: Vec<Kernel>, launches: Vec<Launch>) -> TraceWindow {
    TraceWindow {
        uuid: String::new(),
        limits: H200,
        start_ns: 0,
        duration_ns: 200_000_000,
        kernels,
        launches,
    }
}

/// This struct holds launches of 10 µs, one after another, each with the role that it should get.
#[derive(Clone, Default)]
pub struct Trace {
    pub runs: Vec<(Kernel, Role, u32)>,
    /// This is the graph launch of what is added next.
    pub graph: u32,
}

impl Trace {
    pub fn add(&mut self, kernel: Kernel, role: Role) -> &mut Self {
        self.runs.push((kernel, role, self.graph));
        self
    }

    pub fn window(&self) -> TraceWindow {
        let mut kernels = Vec::new();
        let mut launches = Vec::new();
        for (start, (kernel, _, graph)) in (0..).zip(&self.runs) {
            let index = kernels
                .iter()
                .position(|known| known == kernel)
                .unwrap_or_else(|| {
                    kernels.push(kernel.clone());
                    kernels.len() - 1
                });
            let kernel = index as u32;
            let start_ns = start * 10_000;
            launches.push(Launch {
                kernel,
                start_ns,
                duration_ns: 10_000,
                graph_launch: *graph,
            });
        }
        window(kernels, launches)
    }

    pub fn views(&self) -> TraceViews {
        of_trace(&self.window())
    }
}

pub fn alone(kernel: Kernel) -> TraceViews {
    Trace::default().add(kernel, Role::Other).views()
}

pub fn views_on(limits: DeviceLimits, kernel: Kernel) -> KernelViews {
    let window = Trace::default().add(kernel, Role::Other).window();
    of_trace(&TraceWindow { limits, ..window })
        .kernels
        .remove(0)
        .views
}

pub fn views(kernel: Kernel) -> KernelViews {
    views_on(H200, kernel)
}
