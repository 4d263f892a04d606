//! This module reads how an attention kernel lays its queries on the tensor cores.

use hopper_names::name::{arguments, constant, split};
use hopper_protocol::TensorMap;

use super::gemm::size;

/// Delta-rule kernels cut each prompt into chunks of this many tokens.
const DELTA_RULE_CHUNK: u32 = 64;
const DELTA_RULE_KERNELS: &[&str] = &[
    "chunk_gated_delta_rule_fwd_kernel_h",
    "chunk_fwd_kernel_o",
    "chunk_scaled_dot_kkt",
    "recompute_w_u_fwd",
    "64x64_inverse_kernel",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attention {
    Flash(Flash),
    /// The kernel takes prompts in chunks of so many tokens.
    Chunked(u32),
}

/// These are the template arguments of FlashAttention-3's forward kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flash {
    /// The tile is queries by keys.
    pub tile: [u32; 2],
    pub key_size: u32,
    pub value_size: u32,
    pub element_bytes: u32,
    pub causal: bool,
    /// A query sees only a window of the keys, whose length the name does not tell.
    pub windowed: bool,
    /// The values are part of the keys too, as in latent attention's decode.
    pub latent: bool,
    /// The query heads that share a KV head lie in one tile.
    pub packed: bool,
    /// The keys' tensor map tells this.
    pub kv_heads: Option<u32>,
}

impl Attention {
    pub fn read(name: &str, maps: &[TensorMap]) -> Option<Self> {
        let function = split(name).0;
        if DELTA_RULE_KERNELS
            .iter()
            .any(|part| function.contains(part))
        {
            return Some(Self::Chunked(DELTA_RULE_CHUNK));
        }
        Flash::read(name, maps).map(Self::Flash)
    }
}

impl Flash {
    fn read(name: &str, maps: &[TensorMap]) -> Option<Self> {
        let template = arguments(name.split_once("CollectiveMainloopFwdSm90")?.1);
        let flag = |index: usize| Some(constant(template.get(index)?)? != 0);
        let number = |text: &str| size(constant(text)?);
        let tile = template.get(2)?;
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
            value_size: number(template.get(3)?)?,
            element_bytes: if template.get(4)?.contains("e4m3") {
                1
            } else {
                2
            },
            causal: flag(7)?,
            windowed: flag(8)?,
            latent: flag(13)?,
            packed: flag(16)?,
            kv_heads,
        })
    }
}
