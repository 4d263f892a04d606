//! The fill of attention: the pairs of query and key that the mask allows, over those of the tiles that ran.

use hopper_protocol::AttentionBatch;

use super::fill::axis;
use super::load::{Load, Operations};
use crate::kernel::Flash;

/// A batch with more tiles of queries than this, for one head, has no fill. That is 131,072 tokens with
/// eight query heads a KV head.
const MAX_QUERY_TILES: u64 = 16_384;

/// Returns the query heads that share a KV head, from the widths of qkv and of o_proj's input.
pub fn group(kernel: &Flash, qkv: Option<u32>, o_proj: u32) -> Option<u32> {
    let exact =
        |whole: u32, part: u32| (part > 0 && whole.is_multiple_of(part)).then(|| whole / part);
    let heads = exact(o_proj, kernel.value_size)?;
    // A gated attention projects a gate beside each query.
    let by_qkv = |gates: u32| {
        let queries = heads.checked_mul(kernel.key_size)?.checked_mul(1 + gates)?;
        let kv_heads = exact(
            qkv?.checked_sub(queries)?,
            kernel.key_size.checked_add(kernel.value_size)?,
        )?;
        exact(heads, kv_heads)
    };
    match kernel.kv_heads {
        Some(kv_heads) => exact(heads, kv_heads),
        None => by_qkv(0).or_else(|| by_qkv(1)),
    }
}

/// Without the lengths, each request has one query, and its keys are taken to fill their tiles.
pub fn of_decode(kernel: &Flash, group: u32) -> Load {
    let rows = if kernel.packed { group } else { 1 };
    Load::of_fill(axis(rows, kernel.tile[0], 1))
}

/// A windowed kernel skips keys that the lengths do not tell, so its keys are taken to fill their tiles.
pub fn of_batch(kernel: &Flash, batch: &AttentionBatch) -> Option<Load> {
    let [tile_queries, tile_keys] = kernel.tile.map(u64::from);
    let group = u64::from(if kernel.packed { batch.group } else { 1 });
    let sequences = || batch.sequences.iter().map(|sizes| sizes.map(u64::from));
    let query_tiles = |queries: u64| (queries * group).div_ceil(tile_queries);
    let all_tiles = sequences()
        .map(|[queries, _]| query_tiles(queries))
        .fold(0, u64::saturating_add);
    if !(1..=MAX_QUERY_TILES).contains(&all_tiles) || batch.heads == 0 || batch.group == 0 {
        return None;
    }
    let total = |side: usize| sequences().map(|sizes| sizes[side] as f64).sum::<f64>();
    let group = group as f64;
    if kernel.windowed {
        return Some(Load::of_fill(
            total(0) * group / (all_tiles * tile_queries) as f64,
        ));
    }

    let mut pairs = 0.0;
    let mut tiles = 0.0;
    for [queries, keys] in sequences() {
        // Each query sees the cached keys, and the new ones up to its own.
        let cached = keys.checked_sub(queries).filter(|_| kernel.causal);
        pairs += queries as f64
            * cached.map_or(keys as f64, |cached| {
                cached as f64 + (queries + 1) as f64 / 2.0
            });
        for tile in 1..=query_tiles(queries) {
            let last_query = ((tile * tile_queries) as f64 / group).ceil() as u64;
            let seen = cached.map_or(keys, |cached| keys.min(cached + last_query));
            tiles += seen.div_ceil(tile_keys) as f64;
        }
    }

    let heads = f64::from(batch.heads);
    let kv_heads = heads * group / f64::from(batch.group);
    let [key_size, value_size] = [kernel.key_size, kernel.value_size].map(f64::from);
    let per_pair = 2.0 * (key_size + value_size * if kernel.latent { 2.0 } else { 1.0 });
    let elements = (total(1) * kv_heads + total(0) * heads * group) * (key_size + value_size);
    Load::of_operations(Operations {
        useful: pairs * group * heads * per_pair,
        issued: tiles * (tile_queries * tile_keys) as f64 * heads * per_pair,
        bytes: elements * f64::from(kernel.element_bytes),
        in_8_bits: kernel.element_bytes == 1,
    })
}

/// The fill is that of the prompts' last chunks. The masks inside a chunk are left out.
pub fn of_chunks(chunk: u32, batch: &AttentionBatch) -> Option<Load> {
    let prompts = || {
        batch
            .sequences
            .iter()
            .map(|&[queries, _]| queries)
            .filter(|&queries| queries > 1)
    };
    let tokens: f64 = prompts().map(f64::from).sum();
    let chunks: f64 = prompts()
        .map(|queries| f64::from(queries.div_ceil(chunk)))
        .sum();
    (chunks > 0.0).then(|| Load::of_fill(tokens / (chunks * f64::from(chunk))))
}
