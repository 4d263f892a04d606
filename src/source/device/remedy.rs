//! These remedies apply whichever library is used.

use crate::sample::Health;

pub const CHECK_GPU: &str =
    "look for XIDs in the kernel log; to reset the GPU, run `hopper-exporter pause` first";
pub const EXPOSE_GPUS: &str =
    "in a container, use the NVIDIA runtime with NVIDIA_VISIBLE_DEVICES=all";

pub fn gpu_missing() -> Health {
    Health::broken("the driver no longer gives access to this GPU", CHECK_GPU)
}

pub fn gpm_frozen() -> Health {
    Health::degraded(
        "GPM reads zero while the GPU is busy, so no SM, tensor, DRAM or link activity",
        "the library is reopened; if this lasts, stop any other profiler, or reset the GPU",
    )
}
