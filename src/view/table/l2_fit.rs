//! L2 fit is the share of a GEMM's operands that the L2 cache could hold.

use crate::view::input::KernelInput;
use crate::view::operands::operand_bytes;

pub fn compute(input: &KernelInput) -> Option<f64> {
    let l2_bytes = input.device.l2_bytes;
    let bytes = operand_bytes(&input.gemm.shape)?;
    (l2_bytes > 0).then(|| (l2_bytes as f64 / bytes).min(1.0))
}
