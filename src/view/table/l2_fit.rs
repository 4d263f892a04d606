//! L2 fit is the share of a GEMM's operands that the L2 cache could hold.

use crate::view::input::KernelInput;
use crate::view::operands::{l2_fit, operand_bytes};

pub fn compute(input: &KernelInput) -> Option<f64> {
    l2_fit(operand_bytes(&input.gemm.shape)?, input.device)
}
