use hopper_exporter::step::of_trace;
use hopper_exporter::view::Limiter::{Blocks, Clusters, Registers, SharedMemory, Warps};
use hopper_exporter::view::{Limiter, View};
use hopper_protocol::{Kernel, Launch};

use crate::window::{alone, assert_near, kernel, nvjet, views, window};

fn launch(threads: u32, registers: u32, shared_bytes: u32) -> Kernel {
    Kernel {
        block: [threads, 1, 1],
        registers,
        shared_bytes,
        ..kernel("sampling", 1320)
    }
}

fn fit(kernel: Kernel) -> (Option<u32>, Vec<Limiter>) {
    let views = views(kernel);
    (views.blocks_per_sm, views.limiters)
}

#[test]
fn the_qkv_gemm_of_8_rows_leaves_a_quarter_of_the_sms_idle() {
    let trace = alone(nvjet(8, 6144, 4096));
    let qkv = &trace.kernels[0].views;
    assert_eq!((qkv.blocks, qkv.sms, qkv.blocks_per_sm), (96, 132, Some(1)));
    for (view, value) in [
        (View::SmCoverage, 96.0 / 132.0),
        (View::WaveEfficiency, 96.0 / 132.0),
        (View::TheoreticalOccupancy, 12.0 / 64.0),
        (View::LimiterRegisters, 1.0),
        (View::LimiterSharedMemory, 1.0),
        (View::LimiterWarps, 0.0),
        (View::LimiterClusters, 0.0),
        (View::L2Fit, 1.0),
    ] {
        assert_near(trace.totals.all.views.get(view), value);
    }
}

#[test]
fn each_resource_can_set_the_limit() {
    // 65,536 registers would hold 51 such warps, but each of four partitions holds 12.
    assert_eq!(fit(launch(96, 40, 0)), (Some(16), vec![Registers]));
    assert_eq!(fit(launch(96, 33, 0)), (Some(16), vec![Registers]));
    assert_eq!(fit(launch(128, 32, 115_712)), (Some(2), vec![SharedMemory]));
    assert_eq!(fit(launch(128, 32, 115_713)), (Some(1), vec![SharedMemory]));
    assert_eq!(
        fit(Kernel {
            shared_config_bytes: Some(8192),
            ..launch(32, 16, 128)
        }),
        (Some(7), vec![SharedMemory])
    );
    assert_eq!(fit(launch(257, 16, 0)), (Some(7), vec![Warps]));
    assert_eq!(fit(launch(32, 16, 0)), (Some(32), vec![Blocks]));
}

#[test]
fn the_drivers_count_of_blocks_holds_where_it_is_lower() {
    let told = |blocks| {
        fit(Kernel {
            max_active_blocks: Some(blocks),
            ..launch(96, 40, 0)
        })
    };
    // So many blocks with 16 named barriers fit on an H100's SM.
    assert_eq!(told(4), (Some(4), vec![Blocks]));
    for blocks in [0, 16, 17] {
        assert_eq!(told(blocks), (Some(16), vec![Registers]));
    }
}

#[test]
fn clusters_limit_residency_but_not_nsight_computes_waves() {
    let kernel = Kernel {
        cluster: Some([2, 1, 1]),
        max_active_clusters: Some(528),
        ..launch(32, 16, 0)
    };
    assert_eq!(fit(kernel.clone()), (Some(8), vec![Clusters]));
    assert_near(views(kernel.clone()).waves, 10.0 / 32.0);
    assert_near(views(kernel).wave_efficiency, 10.0 / 16.0);
}

#[test]
fn a_launch_that_cannot_run_has_no_occupancy() {
    for kernel in [
        launch(0, 32, 0),
        launch(1024, 255, 0),
        launch(32, 32, 300_000),
    ] {
        assert_eq!(
            alone(kernel.clone())
                .totals
                .all
                .views
                .get(View::LimiterWarps),
            None
        );
        assert_eq!(fit(kernel), (None, vec![]));
    }
}

#[test]
fn gaps_run_from_the_first_start_to_the_last_end() {
    let launches = [(1000, 300), (1100, 100), (1500, 500)].map(|(start_ns, duration_ns)| Launch {
        kernel: 0,
        start_ns,
        duration_ns,
        graph_launch: 0,
    });
    let totals = of_trace(&window(vec![launch(32, 16, 0)], launches.into())).totals;
    assert_near(totals.all.views.get(View::KernelGap), 0.2);
    assert!(
        totals
            .by_family
            .values()
            .all(|family| family.views.get(View::KernelGap).is_none())
    );
}

#[test]
fn an_empty_window_is_idle_and_has_no_view() {
    let totals = of_trace(&window(Vec::new(), Vec::new())).totals;
    assert_eq!((totals.sampled_seconds, totals.gap_seconds), (0.2, 0.0));
    assert_eq!(totals.all, Default::default());
}
