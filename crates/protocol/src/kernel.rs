//! A kernel as it was launched.

use serde::{Deserialize, Serialize};

/// Everything that launches share when they do the same work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// It is mangled when it comes from a probe, and demangled when it comes from an Nsight Compute export.
    pub name: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// It is absent when the launch has no clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
    /// The driver's count of blocks that fit on an SM at once. It knows the kernel's named barriers,
    /// which no attribute tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_active_blocks: Option<u32>,
    /// The driver's count of clusters that fit on the device at once. It knows the size of each
    /// GPC, which no device attribute tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_active_clusters: Option<u32>,
    /// Each thread has this many.
    pub registers: u32,
    /// This is the static and dynamic shared memory per block, without the driver's reserve.
    pub shared_bytes: u32,
    /// The shared-memory carve-out per SM that the driver chose for this launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_config_bytes: Option<u32>,
    /// The cuBLASLt call that the launching thread logged just before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gemm: Option<GemmCall>,
    /// The tensor maps that the launching thread encoded since its last launch, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tensor_maps: Vec<TensorMap>,
}

/// A cuBLASLt matmul in its own column-major terms. For a PyTorch linear layer, `m` is the output
/// features and `n` the tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GemmCall {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub batch: u64,
    pub a: DataType,
    pub b: DataType,
    pub d: DataType,
    /// The algorithm's tile, `m` by `n`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tile: Option<[u32; 2]>,
    /// It is 1 without split-K.
    pub splits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    Bf16,
    Fp16,
    Fp8,
    Int8,
    Fp32,
    Int32,
    Fp64,
    #[serde(other)]
    Other,
}

impl DataType {
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Fp8 | Self::Int8 => Some(1),
            Self::Bf16 | Self::Fp16 => Some(2),
            Self::Fp32 | Self::Int32 => Some(4),
            Self::Fp64 => Some(8),
            Self::Other => None,
        }
    }
}

/// The arguments of one `cuTensorMapEncodeTiled`, innermost dimension first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorMap {
    pub element_bytes: u8,
    pub dims: Vec<u64>,
    pub box_dims: Vec<u32>,
}
