//! The kernels that mark the parts of a step: its layers, its end, and its number of rows.

use crate::{Work, classify, name};

/// These kernels of vLLM, FlashInfer and PyTorch launch one block for each row of their input.
const BLOCK_PER_ROW: &[&str] = &[
    "rms_norm_kernel",
    "rms_norm_static_fp8_quant_kernel",
    "rms_norm_dynamic_per_token_quant_kernel",
    "rms_norm_per_block_quant_kernel",
    "dynamic_per_token_scaled_fp8_quant_kernel",
    "act_and_mul_kernel",
    "rotary_embedding_kernel",
    "::RMSNormKernel",
    "FusedAddRMSNormKernel",
    "vectorized_layer_norm_kernel",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub gemm: bool,
    pub attention: bool,
    /// The kernel picks tokens. Softmax and top-k do not count, since an expert router runs them too.
    pub sampler: bool,
    pub row_grid: Option<RowGrid>,
}

impl Marks {
    /// Reads a demangled name.
    pub fn of(name: &str) -> Self {
        let work = classify(name).1;
        let function = name::split(name).0.to_ascii_lowercase();
        let samples = function.replace("upsample", "").contains("sampl");
        let picks_largest = function.contains("argmax") || name.contains("ArgMaxOps");
        Self {
            gemm: work.is_gemm(),
            attention: work == Work::Attention,
            sampler: work == Work::Other && (samples || picks_largest),
            row_grid: RowGrid::of(name),
        }
    }
}

/// A kernel whose grid has one block for each token row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowGrid {
    /// Its rows are those that the GEMMs compute.
    Padded,
    /// vLLM's cache write. Between piecewise graphs it may skip the padding that the GEMMs compute.
    CacheWrite,
}

impl RowGrid {
    /// Reads a demangled name.
    pub fn of(name: &str) -> Option<Self> {
        let function = name::split(name).0;
        if function.contains("reshape_and_cache_flash_kernel") {
            return Some(Self::CacheWrite);
        }
        BLOCK_PER_ROW
            .iter()
            .any(|part| function.contains(part))
            .then_some(Self::Padded)
    }

    pub fn rows(self, grid: [u32; 3]) -> Option<u32> {
        let [rows @ 1..=u32::MAX, 1, 1] = grid else {
            return None;
        };
        Some(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::Marks;

    #[test]
    fn only_kernels_that_pick_tokens_are_samplers() {
        for (name, sampler) in [
            ("_gumbel_sample_kernel", true),
            (
                "at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::ArgMaxOps<float>>>",
                true,
            ),
            (
                "flashinfer::sampling::TopKTopPSamplingFromProbKernel<1024>",
                true,
            ),
            ("triton_red_fused_argmax_3", true),
            ("vllm::moe::topkGating<8, 128>", false),
            ("at::native::sbtopk::gatherTopK<float>", false),
            ("softmax_warp_forward<float>", false),
            ("at::native::upsample_nearest2d_out_frame<float>", false),
        ] {
            assert_eq!(Marks::of(name).sampler, sampler, "{name}");
        }
    }
}
