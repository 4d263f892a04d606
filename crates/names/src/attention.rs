//! The work of attention, from the sums of pairs and keys that an engine tells for each step.

use hopper_protocol::{Attended, Attention, Engine, StepWork};

use crate::load::{Load, Operations, StepFacts};

/// Returns the keys that a layer reads and the pairs that its mask allows. They are told for the model's
/// smallest window alone.
pub fn keys_and_pairs(engine: &Engine, layer: &Attention, attended: Attended) -> Option<[f64; 2]> {
    let smallest = || {
        engine
            .attention
            .iter()
            .filter_map(|layer| layer.window)
            .min()
    };
    let counts = match layer.window {
        None => [attended.keys, attended.pairs],
        window if window == smallest() => [attended.window_keys, attended.window_pairs],
        _ => return None,
    };
    Some(counts.map(|count| count as f64))
}

/// How a kernel lays attention on the tensor cores.
pub(crate) struct Tiling {
    /// The tile is queries by keys.
    pub tile: [u32; 2],
    /// The tile's work is issued so many times.
    pub repeats: f64,
    /// The query heads that share a KV head lie in one tile.
    pub packed: bool,
    pub in_8_bits: bool,
    pub wgmma: bool,
}

impl Tiling {
    /// Returns the mean load of the layers that the kernel `runs`. Latent attention splits a step over
    /// several kernels, so the sums say nothing of one.
    pub fn load(&self, step: &StepFacts, runs: impl Fn(&Attention) -> bool) -> Option<Load> {
        let (engine, work) = (step.engine?, step.work()?);
        let mut sums = [0.0; 3];
        let mut layers = 0.0;
        for layer in step.attention().filter(|layer| runs(layer)) {
            let one = self
                .of_layer(engine, layer, work)
                .filter(|_| layer.latent.is_none())?;
            for (sum, part) in sums.iter_mut().zip(one) {
                *sum += part * f64::from(layer.layers);
            }
            layers += f64::from(layer.layers);
        }
        let [useful, issued, bytes] = sums.map(|sum| sum / layers);
        Load::of_operations(Operations {
            useful,
            issued,
            bytes,
            in_8_bits: self.in_8_bits,
            wgmma: self.wgmma,
        })
    }

    /// Returns the useful operations, the issued ones and the bytes. Single lengths are not known, so each
    /// edge of a request or of a mask wastes half a tile, as it does on average.
    fn of_layer(&self, engine: &Engine, layer: &Attention, work: StepWork) -> Option<[f64; 3]> {
        let [tile_rows, tile_keys] = self.tile.map(f64::from);
        let [heads, kv_heads] = [layer.heads, layer.kv_heads].map(f64::from);
        let tile_heads = if self.packed { kv_heads } else { heads };
        let tile_tokens = tile_rows * tile_heads / heads;
        let edges = if layer.window.is_some() { 1.0 } else { 0.5 };
        let [decode_keys, decode_pairs] = keys_and_pairs(engine, layer, work.decode?)?;
        let [prompt_keys, prompt_pairs] = keys_and_pairs(engine, layer, work.prompt?)?;

        let decodes = work.decode_tokens.checked_sub(work.drafts)? as f64;
        let query_tiles = (work.decode_tokens as f64 / decodes.max(1.0) / tile_tokens).ceil();
        let mut swept_keys = query_tiles * (decode_keys + decodes * edges * tile_keys);
        let tokens = work.prompt_tokens as f64;
        if tokens > 0.0 {
            let query_tiles = tokens / tile_tokens + (work.requests as f64 - decodes) / 2.0;
            swept_keys += query_tiles * (prompt_pairs / tokens + edges * (tile_tokens + tile_keys));
        }

        let head = f64::from(layer.key_size) + f64::from(layer.value_size);
        let elements = ((decode_keys + prompt_keys) * kv_heads + work.rows() as f64 * heads) * head;
        Some([
            2.0 * head * heads * (decode_pairs + prompt_pairs),
            2.0 * head * tile_heads * tile_rows * swept_keys * self.repeats,
            elements * f64::from(layer.cache_bits.unwrap_or(16)) / 8.0,
        ])
    }
}
