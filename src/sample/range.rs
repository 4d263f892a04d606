//! The range profiler reads these counters. Its source asks for them, and the views look them up by name.

use hopper_protocol::{CounterSet, DataType};

pub const RESIDENT_WARPS: &str = "smsp__warps_active.sum";

pub const BLOCKS: &str = "sm__ctas_launched.sum";

/// These are all the states of a resident warp. Each row fits in one pass beside
/// [`RESIDENT_WARPS`].
pub const STALL_PASSES: [&[&str]; 9] = [
    &["long_scoreboard", "short_scoreboard"],
    &["barrier", "wait"],
    &["selected", "not_selected", "no_instruction"],
    &["gmma", "math_pipe_throttle"],
    &["mio_throttle", "lg_throttle"],
    &["tex_throttle", "membar"],
    &["branch_resolving", "dispatch_stall"],
    &["drain", "imc_miss"],
    &["misc", "sleeping"],
];

/// Each takes a pass of its own. FP16 as a whole would take two, so wgmma and `mma.sync` are read apart.
pub const OPERATIONS: [(DataType, &str); 4] = [
    (DataType::Bf16, "sm__ops_path_tensor_src_bf16_dst_fp32.sum"),
    (DataType::Fp8, "sm__ops_path_tensor_src_fp8.sum"),
    (DataType::Fp16, "sm__ops_path_tensor_op_hgmma_src_fp16.sum"),
    (
        DataType::Fp16,
        "sm__ops_path_tensor_op_hmma_src_fp16_dst_fp32.sum",
    ),
];

pub fn stall_counter(reason: &str) -> String {
    format!("smsp__warps_issue_stalled_{reason}.sum")
}

/// Returns the counter sets of one whole rotation.
pub fn sets() -> Vec<CounterSet> {
    let stalls = STALL_PASSES.iter().map(|reasons| CounterSet {
        counters: [RESIDENT_WARPS.into()]
            .into_iter()
            .chain(reasons.iter().map(|reason| stall_counter(reason)))
            .collect(),
        traced: false,
    });
    let operations = OPERATIONS.map(|(_, name)| CounterSet {
        counters: vec![name.into(), BLOCKS.into()],
        traced: true,
    });
    stalls.chain(operations).collect()
}
