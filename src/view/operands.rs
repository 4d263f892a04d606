//! A GEMM's operands are its weights, its activations and its result.

use crate::kernel::Shape;

pub fn operand_bytes(shape: &Shape) -> Option<f64> {
    let [rows, features, depth] = shape.complete()?;
    let [weight, activation, result] = shape.bits?.map(f64::from);
    let bits = features * depth * weight + rows * depth * activation + rows * features * result;
    Some(bits / 8.0 * f64::from(shape.batch))
}
