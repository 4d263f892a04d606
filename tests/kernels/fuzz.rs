//! Whatever a tenant sends gives ratios or nothing.

use hopper_exporter::step::of_trace;
use hopper_protocol::{
    DeviceLimits, GemmCall, Kernel, Launch, MAX_NAME_BYTES, TensorMap, TraceWindow,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::names::{identity, table};
use crate::window::{H200, call, seeded, window};

const PIECES: &[&str] = &[
    "",
    "0",
    "1",
    "4294967295",
    "99999999999999999999",
    "x",
    "_",
    "<",
    ">",
    "(",
    ")",
    ", ",
    "é",
    "E",
    "I",
    "S_",
    "]",
    "[",
    " ",
    "=",
    "-",
];

/// Returns a text with some stretches replaced.
fn damaged(texts: Vec<&'static str>) -> impl Strategy<Value = String> {
    (
        select(texts),
        vec((any::<Index>(), 0..6_usize, select(PIECES)), 0..4),
    )
        .prop_map(|(text, edits)| {
            let mut text: Vec<char> = text.chars().collect();
            for (at, length, piece) in edits {
                let start = at.index(text.len() + 1);
                text.splice(start..text.len().min(start + length), piece.chars());
            }
            text.into_iter().collect()
        })
}

fn name() -> impl Strategy<Value = String> {
    damaged(table().map(|row| row[4]).collect())
}

fn small() -> impl Strategy<Value = u32> + Clone {
    select(&[0, 1, 1, 1, 8, 64, 4096, u32::MAX][..])
}

fn large() -> impl Strategy<Value = u64> + Clone {
    select(&[0, 1, 8, 8, 4096, 4096, u32::MAX as u64, u64::MAX][..])
}

fn kernel() -> impl Strategy<Value = Kernel> {
    let three = || [small(), small(), small()];
    let gemm = (
        [large(), large(), large(), large()],
        small(),
        option::of([small(), small()]),
    )
        .prop_map(|([m, n, k, batch], splits, tile)| GemmCall {
            batch,
            splits,
            tile,
            ..call(n, m, k)
        });
    let map = (any::<u8>(), vec(large(), 0..4), vec(small(), 0..4)).prop_map(
        |(element_bytes, dims, box_dims)| TensorMap {
            element_bytes,
            dims,
            box_dims,
        },
    );
    let geometry = (
        three(),
        three(),
        option::of(three()),
        [small(), small(), small(), small()],
    );
    (name(), geometry, option::of(gemm), vec(map, 0..4)).prop_map(
        |(name, geometry, gemm, tensor_maps)| {
            let (grid, block, cluster, [clusters, registers, shared_bytes, carve_out]) = geometry;
            let max_active_clusters = Some(clusters);
            let shared_config_bytes = Some(carve_out);
            Kernel {
                name,
                grid,
                block,
                cluster,
                max_active_blocks: max_active_clusters,
                max_active_clusters,
                registers,
                shared_bytes,
                shared_config_bytes,
                gemm,
                tensor_maps,
            }
        },
    )
}

fn limits() -> impl Strategy<Value = DeviceLimits> {
    let any = (
        [small(), small(), small(), small(), small(), small()],
        large(),
    )
        .prop_map(|(n, l2_bytes)| DeviceLimits {
            compute_capability: [9, 0],
            sms: n[0],
            l2_bytes,
            threads_per_sm: n[1],
            blocks_per_sm: n[2],
            registers_per_sm: n[3],
            shared_bytes_per_sm: n[4],
            reserved_shared_bytes_per_block: n[5],
        });
    prop_oneof![Just(H200), any]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_window_gives_ratios(
        kernels in vec(kernel(), 0..12),
        launches in vec((0..13_u32, large(), large(), 0..3_u32), 0..80),
        limits in limits(),
    ) {
        let window = TraceWindow { limits, ..window(kernels, launches.into_iter().map(Launch::from).collect()) };
        let views = of_trace(&window);
        prop_assert_eq!(views.roles.len(), window.launches.len());
        let all = &views.totals.all;
        for (view, value) in all.views.values() {
            prop_assert!((0.0..=1.0 + 1e-9).contains(&value), "{view:?} is {value}");
        }
        prop_assert!(all.issued_operations.is_finite() && all.issued_operations >= all.useful_operations);
        prop_assert!(views.totals.gap_seconds <= views.totals.sampled_seconds);
    }

    #[test]
    fn a_damaged_name_never_gives_an_empty_tile(names in vec(name(), 16)) {
        for kernel in names.iter().map(|name| identity(name)) {
            prop_assert!(kernel.name.len() <= MAX_NAME_BYTES);
            if let Some(tile) = kernel.gemm.tile {
                prop_assert!(![tile.rows, tile.features, tile.depth, tile.cluster[0], tile.cluster[1]].contains(&0));
                prop_assert!(tile.issued_rows >= tile.rows);
            }
        }
    }

    #[test]
    fn a_damaged_log_line_never_gives_an_empty_shape(
        lines in vec(damaged(include_str!("../support/data/ncu/mixed.log").lines().collect()), 16),
    ) {
        for call in lines.iter().filter_map(|line| GemmCall::from_log_line(line)) {
            prop_assert!(![call.m, call.n, call.k, call.batch, call.splits.into()].contains(&0));
        }
    }
}
