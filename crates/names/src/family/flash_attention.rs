//! FlashAttention. The fill is known for version 3, whose name gives its tile, head sizes and mask.

use hopper_protocol::{AttentionBatch, TensorMap};

use crate::attention::Tiling;
use crate::gemm::{exact_quotient, size, used};
use crate::load::{Around, Call, Load, Operations};
use crate::name::{arguments, constant};
use crate::reader::Reader;
use crate::{Axis, Gemm, Shape, Work, cute};

/// A batch with more tiles of queries than this, for one head, has no fill. That is 131,072 tokens with
/// eight query heads a KV head.
const MAX_QUERY_TILES: u64 = 16_384;

pub const READER: Reader = Reader {
    work: |name| {
        let by_function = name.work(&[
            (
                Work::Other,
                &["prepare_varlen_num_blocks", "get_mla_metadata"],
            ),
            (Work::Attention, &["flash_fwd", "flashattn", "flash_attn"]),
        ]);
        by_function.or(name.wraps(&["flashattn"]).then_some(Work::Attention))
    },
    // Queries lie on M, and keys on N.
    gemm: |name, _, _| {
        Some(Gemm::with_tokens_on(
            Some(Axis::M),
            Shape::default(),
            cute::tile(name)?,
        ))
    },
    load,
    ..Reader::NOTHING
};

/// The template arguments of the forward kernel.
struct Flash {
    /// The tile is queries by keys.
    tile: [u32; 2],
    key_size: u32,
    value_size: u32,
    element_bytes: u32,
    causal: bool,
    /// A query sees only a window of the keys, whose length the name does not tell.
    windowed: bool,
    /// The values are part of the keys too, as in latent attention's decode.
    latent: bool,
    /// The query heads that share a KV head lie in one tile.
    packed: bool,
    /// The keys' tensor map tells this.
    kv_heads: Option<u32>,
}

impl Flash {
    fn read(name: &str, maps: &[TensorMap]) -> Option<Self> {
        let (_, rest) = name.split_once("CollectiveMainloopFwdSm90")?;
        // A name that is cut off amid the flags would pass for the shorter form.
        let template = arguments(Some(rest).filter(|rest| rest.contains("CollectiveEpilogueFwd"))?);
        let [_, _, tile, value_size, element, _, _, ref rest @ ..] = template[..] else {
            return None;
        };
        let flags: Vec<_> = rest
            .iter()
            .map_while(|flag| Some(constant(flag)? != 0))
            .collect();
        // Later releases have one flag more, for a kernel without keys of its own.
        let ([causal, windowed, _, _, _, _, latent, _, _, packed, _, _]
        | [
            causal,
            windowed,
            _,
            _,
            _,
            _,
            latent,
            false,
            _,
            _,
            packed,
            _,
            _,
        ]) = flags[..]
        else {
            return None;
        };
        let number = |text: &str| size(constant(text)?);
        let [queries, keys, key_size] = arguments(&tile[tile.find('<')?..])[..] else {
            return None;
        };
        let key_size = number(key_size)?;
        // The queries' map comes first. The keys' is head size, tokens, heads and pages.
        let kv_heads = maps.get(1).and_then(|map| match map.dims[..] {
            [head_size, _, heads, _] if head_size == u64::from(key_size) => size(heads),
            _ => None,
        });
        Some(Self {
            tile: [number(queries)?, number(keys)?],
            key_size,
            value_size: number(value_size)?,
            element_bytes: if element.contains("e4m3") { 1 } else { 2 },
            causal,
            windowed,
            latent,
            packed,
            kv_heads,
        })
    }

    /// Returns the query heads that share a KV head.
    fn group(&self, around: Around) -> Option<u32> {
        let (qkv, o_proj) = match (around, self.latent) {
            (Around::Heads(heads), true) => return Some(heads),
            (Around::Projections(qkv, o_proj), false) => (qkv, o_proj?),
            _ => return None,
        };
        let heads = exact_quotient(o_proj, self.value_size)?;
        // A gated attention projects a gate beside each query.
        let by_qkv = |gates: u32| {
            let queries = heads.checked_mul(self.key_size)?.checked_mul(1 + gates)?;
            let head = self.key_size.checked_add(self.value_size)?;
            exact_quotient(heads, exact_quotient(qkv?.checked_sub(queries)?, head)?)
        };
        match self.kv_heads {
            Some(kv_heads) => exact_quotient(heads, kv_heads),
            None => by_qkv(0).or_else(|| by_qkv(1)),
        }
    }
}

/// The sequences' lengths give the exact load. Next best are the engine's sums. The CUPTI tracer reads
/// neither, and there alone the step's rows give an upper bound.
fn load(call: &Call) -> Option<Load> {
    let flash = Flash::read(call.name, &call.kernel.tensor_maps)?;
    let batches = call.step.detail.map_or(&[][..], |detail| &detail.batches);
    // A second batch of one tile is the cached context, which the kernel without a mask takes.
    let mut own = batches.iter().filter(|batch| batch.tile == flash.tile);
    let batch = if flash.causal {
        own.next()
    } else {
        own.next_back()
    };
    // A windowed kernel skips keys that the lengths do not tell.
    if let Some(batch) = batch.filter(|_| !flash.windowed) {
        return of_batch(&flash, batch);
    }
    let tiling = Tiling {
        tile: flash.tile,
        repeats: 1.0,
        packed: flash.packed,
        in_8_bits: flash.element_bytes == 1,
        wgmma: true,
    };
    let of_sums = tiling.load(call.step, |layer| layer.window.is_some() == flash.windowed);
    of_sums.or_else(|| of_rows(&flash, call).filter(|_| call.step.detail.is_none()))
}

fn of_rows(flash: &Flash, call: &Call) -> Option<Load> {
    let group = flash.group(call.around?)?;
    let fill = match (call.step.decodes?, call.step.sampled_rows) {
        // Each request has one query, and its keys are taken to fill their tiles.
        (true, _) => used(if flash.packed { group } else { 1 }, flash.tile[0], 1),
        // One prompt is the whole batch. Any cached part of it is left out.
        (false, Some(1)) if !flash.windowed => {
            let batch = AttentionBatch {
                tile: flash.tile,
                heads: 1,
                group,
                sequences: vec![[call.step.rows?; 2]],
            };
            of_batch(flash, &batch)?.fill
        }
        (false, _) => return None,
    };
    Some(Load::of_fill(fill))
}

fn of_batch(kernel: &Flash, batch: &AttentionBatch) -> Option<Load> {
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
        wgmma: true,
    })
}
