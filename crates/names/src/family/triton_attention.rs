//! The attention that vLLM and SGLang have written in Triton. The tile is known for vLLM's unified kernel.

use hopper_protocol::Kernel;

use crate::Work;
use crate::attention::Tiling;
use crate::gemm::exact_quotient;
use crate::load::{Around, Call, Load};
use crate::reader::Reader;
use crate::triton::uses_wgmma;

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "kernel_unified_attention", "_fwd_kernel_stage", "_fwd_grouped_kernel", "_fwd_kernel_unified",
    "_fwd_kernel_dense_prefill", "reduce_segments",
];

/// A tile of 16 by 16 scores is work for two warps, so four compute it twice. The scores are half of the work.
const SPLIT_REPEATS: f64 = 1.5;

pub const READER: Reader = Reader {
    work: |name| (name.has(NAMES) || name.function() == "_fwd_kernel").then_some(Work::Attention),
    load,
    ..Reader::NOTHING
};

/// The grid is blocks of queries by KV heads by segments of the keys. A block has the query heads of one
/// KV head, for as many tokens as fit in 16 rows. There is one block more for each request, so a grid of
/// any other size is that of another tile.
fn load(call: &Call) -> Option<Load> {
    if !call.name.starts_with("kernel_unified_attention") {
        return None;
    }
    let [blocks, kv_heads, segments] = call.kernel.grid;
    let told = call
        .step
        .attention()
        .next()
        .filter(|layer| layer.kv_heads == kv_heads);
    let (group, head) = match (told, call.around?) {
        (Some(layer), _) => (exact_quotient(layer.heads, kv_heads)?, layer.key_size),
        (_, Around::Projections(Some(qkv), Some(queries))) => {
            let keys = exact_quotient(qkv.checked_sub(queries)?, 2)?;
            (
                exact_quotient(queries, keys)?,
                exact_quotient(keys, kv_heads)?,
            )
        }
        _ => return None,
    };
    let tile_rows = group.checked_next_power_of_two()?.max(16);
    let (tile_keys, repeats) = match segments {
        1 => (32, 1.0),
        _ if tile_rows == 16 && has_16_keys(call.kernel, head)? => (16, SPLIT_REPEATS),
        _ => return None,
    };
    let tokens = tile_rows.checked_div(group)?;
    let blocks_for = |rows: u64, requests: u64| (rows / u64::from(tokens)).saturating_add(requests);
    let most = call
        .step
        .rows
        .map(u64::from)
        .map(|rows| blocks_for(rows, rows))?;
    let Some(work) = call.step.work().filter(|_| told.is_some()) else {
        let one_token_each = call.step.decodes == Some(true) && u64::from(blocks) == most;
        let fill = f64::from(group) / f64::from(tile_rows) / repeats;
        return one_token_each.then(|| Load::of_fill(fill));
    };
    if !(blocks_for(work.rows(), work.requests)..=most).contains(&blocks.into()) {
        return None;
    }
    let tiling = Tiling {
        tile: [tile_rows, tile_keys],
        repeats,
        packed: true,
        in_8_bits: false,
        wgmma: uses_wgmma(tile_rows),
    };
    // One name serves the layers with a window and those without.
    tiling.load(call.step, |_| true)
}

/// With split keys the tile has 16 or 32 of them. The shared memory tells, since it holds one tile each of
/// the queries, keys and values.
fn has_16_keys(kernel: &Kernel, head: u32) -> Option<bool> {
    let rows = (kernel.shared_bytes / 2).checked_div(head.checked_next_power_of_two()?)?;
    Some(kernel.block == [128, 1, 1] && (3 * 16..4 * 16).contains(&rows))
}
