use hopper_exporter::kernel::{Axis, Role};
use hopper_exporter::view::{KernelViews, View};
use hopper_protocol::{DeviceLimits, GemmCall, Kernel, TensorMap};

use crate::window::{H200, Trace, alone, assert_near, call, kernel, nvjet, views, views_on};

/// Makes the kernel as every projection of three layers, whose rows only the norms' grids tell.
fn in_step(gemm: &Kernel, rows: u32) -> KernelViews {
    // DeepGEMM's names hold the weight's shape.
    let weight = |features: u32, depth: u32| {
        let name = gemm
            .name
            .replace("Lj6144ELj4096E", &format!("Lj{features}ELj{depth}E"));
        Kernel {
            name: name.replace("6144u, 4096u", &format!("{features}u, {depth}u")),
            ..gemm.clone()
        }
    };
    let mut trace = Trace::default();
    for _ in 0..3 {
        trace
            .add(kernel("norm", rows), Role::Other)
            .add(weight(6144, 4096), Role::Qkv);
        // This is a norm of each head.
        trace
            .add(kernel("norm", rows * 32), Role::Other)
            .add(kernel("fa3", 132), Role::Attention);
        for (features, depth, role) in [
            (4096, 4096, Role::OProj),
            (28_672, 4096, Role::GateUp),
            (4096, 14_336, Role::Down),
        ] {
            trace
                .add(weight(features, depth), role)
                .add(kernel("compiled_activation", 7), Role::Other);
        }
    }
    trace
        .views()
        .kernels
        .into_iter()
        .find(|summary| summary.role == Role::Qkv)
        .unwrap()
        .views
}

fn with_maps(key: &str, [m, n, k]: [u64; 3], box_rows: u32) -> Kernel {
    let map = |element_bytes, dims: [u64; 2]| TensorMap {
        element_bytes,
        dims: dims.into(),
        box_dims: vec![128, box_rows],
    };
    Kernel {
        tensor_maps: vec![map(1, [k, m]), map(1, [k, n]), map(2, [n, m])],
        ..kernel(key, 132)
    }
}

#[test]
fn cublas_puts_tokens_on_n() {
    for (rows, fill) in [(1, 0.125), (8, 1.0), (9, 0.5625)] {
        let totals = alone(nvjet(rows, 6144, 4096)).totals.all;
        assert_near(totals.views.get(View::FragmentFill), fill);
        assert_near(totals.views.get(View::FragmentFillM64), rows as f64 / 64.0);
        assert_eq!(totals.useful_operations, (2 * rows * 6144 * 4096) as f64);
        assert_near(
            Some(totals.useful_operations / totals.issued_operations),
            fill,
        );
        assert_eq!(
            totals.operand_bytes,
            (2 * (6144 * 4096 + rows * (6144 + 4096))) as f64
        );
    }
}

#[test]
fn a_batch_multiplies_work_and_bytes_but_not_fill() {
    let batched = views(Kernel {
        gemm: Some(GemmCall {
            batch: 3,
            ..call(4, 6144, 4096)
        }),
        ..nvjet(4, 1, 1)
    });
    assert_near(batched.fragment_fill, 0.5);
    assert_near(batched.wave_efficiency, 288.0 / 396.0);
    assert_near(
        batched.l2_fit,
        f64::from(60 << 20) / f64::from(6 * (6144 * 4096 + 4 * 10_240)),
    );
}

#[test]
fn the_other_cublas_kernels_have_a_fill() {
    for (key, fill) in [("xmma", 8.0 / 128.0), ("wmma", 0.5)] {
        assert_near(
            views(Kernel {
                gemm: Some(call(8, 6144, 4096)),
                ..kernel(key, 48)
            })
            .fragment_fill,
            fill,
        );
    }
}

#[test]
fn a_logged_call_is_trusted_only_on_its_own_kernel() {
    let triton = Kernel {
        gemm: Some(GemmCall {
            tile: Some([64, 8]),
            ..call(8, 6144, 4096)
        }),
        ..kernel("triton_gemm", 48)
    };
    let other_tile = Kernel {
        gemm: triton.gemm,
        ..nvjet(32, 6144, 4096)
    };
    for kernel in [triton.clone(), other_tile] {
        let trace = alone(kernel);
        assert_eq!(
            (
                trace.kernels[0].views.rows,
                trace.totals.all.views.get(View::FragmentFill)
            ),
            (None, None)
        );
        assert_near(trace.totals.all.views.get(View::FragmentFillKnown), 0.0);
    }
    assert_eq!(in_step(&triton, 8).fragment_fill, None);
}

#[test]
fn kernels_without_tensor_work_do_not_count_as_unknown() {
    let gemv = Kernel {
        gemm: Some(call(1, 1024, 4096)),
        ..kernel("gemv", 64)
    };
    let mut trace = Trace::default();
    for kernel in [nvjet(1, 6144, 4096), kernel("split_reduce", 160), gemv] {
        trace.add(kernel, Role::Other);
    }
    let views = trace.views().totals.all.views;
    assert_near(views.get(View::FragmentFillKnown), 1.0);
    assert_near(views.get(View::FragmentFill), 0.125);
}

#[test]
fn other_gpus_get_no_hopper_figure() {
    let blackwell = views_on(
        DeviceLimits {
            compute_capability: [10, 0],
            ..H200
        },
        nvjet(8, 6144, 4096),
    );
    assert_eq!(
        (blackwell.fragment_fill, blackwell.fragment_fill_m64),
        (None, None)
    );
    let ampere = Kernel {
        gemm: Some(call(8, 6144, 4096)),
        ..kernel("ampere", 48)
    };
    let ampere = views_on(
        DeviceLimits {
            compute_capability: [8, 0],
            ..H200
        },
        ampere,
    );
    assert_eq!(
        (ampere.fragment_fill, ampere.fragment_fill_m64),
        (Some(0.0625), None)
    );
}

#[test]
fn gemms_that_bypass_cublas_take_the_rows_of_their_step() {
    for (key, rows, axis, fill) in [
        ("deep_gemm", 8, Axis::M, 8.0 / 64.0),
        ("deep_gemm", 24, Axis::M, 24.0 / 128.0),
        ("deep_gemm_swapped", 8, Axis::N, 0.5),
        ("vllm_fp8_swapped", 8, Axis::N, 0.5),
        ("vllm_fp8", 96, Axis::M, 0.75),
        // The kernel has a cluster of two along M.
        ("vllm_fp8", 160, Axis::M, 160.0 / 256.0),
        ("vllm_blockwise", 8, Axis::M, 8.0 / 128.0),
        ("machete", 4, Axis::N, 0.25),
        ("marlin_8", 4, Axis::M, 0.5),
        ("marlin_16", 12, Axis::M, 0.75),
        // 72 rows are one launch of 64 and one of 8.
        ("marlin_64", 72, Axis::M, 1.0),
        ("marlin_8", 72, Axis::M, 1.0),
    ] {
        let views = in_step(&kernel(key, 132), rows);
        assert_eq!(
            (views.token_axis, views.fragment_fill),
            (Some(axis), Some(fill)),
            "{key} at {rows}"
        );
    }
}

#[test]
fn outside_layers_a_gemm_takes_the_rows_of_the_norm_before_it() {
    let mut trace = Trace::default();
    trace
        .add(kernel("norm", 8), Role::Other)
        .add(kernel("deep_gemm", 132), Role::Other);
    assert_near(
        trace.views().totals.all.views.get(View::FragmentFill),
        0.125,
    );
}

#[test]
fn tensor_maps_give_the_whole_shape() {
    for (kernel, fill) in [
        (with_maps("deep_gemm", [8, 6144, 4096], 16), 0.125),
        (with_maps("vllm_fp8_swapped", [6144, 8, 4096], 16), 0.5),
    ] {
        let views = views(kernel);
        assert_eq!(
            (views.rows, views.features, views.depth),
            (Some(8), Some(6144), Some(4096))
        );
        assert_eq!((views.fragment_fill, views.l2_fit), (Some(fill), Some(1.0)));
    }
}

#[test]
fn the_maps_of_another_kernel_are_ignored() {
    assert_eq!(
        views(with_maps("deep_gemm", [8, 1024, 4096], 16)).rows,
        None
    );
    assert_eq!(
        views(with_maps("vllm_fp8_swapped", [6144, 8, 4096], 48)).rows,
        None
    );
}

#[test]
fn an_unknown_axis_needs_tensor_maps() {
    assert_eq!(
        in_step(&kernel("plain_cutlass", 132), 8).fragment_fill,
        None
    );
    let mapped = with_maps("plain_cutlass", [8, 6144, 4096], 8);
    let unplaced = views(mapped.clone());
    assert_eq!(
        (
            unplaced.fragment_fill,
            unplaced.rows,
            unplaced.fragment_fill_m64
        ),
        (Some(0.125), None, None)
    );
    let placed = in_step(&mapped, 8);
    assert_eq!(
        (placed.fragment_fill, placed.rows, placed.token_axis),
        (Some(0.125), Some(8), Some(Axis::M))
    );
}

#[test]
fn without_rows_there_is_no_fill() {
    for key in ["deep_gemm", "vllm_fp8", "machete", "marlin_8", "experts"] {
        assert_near(
            alone(kernel(key, 132))
                .totals
                .all
                .views
                .get(View::FragmentFillKnown),
            0.0,
        );
    }
}
