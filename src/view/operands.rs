//! A GEMM's operands are its weights, its activations and its result.

use hopper_protocol::DeviceLimits;

use crate::kernel::Shape;

pub fn operand_bytes(shape: &Shape) -> Option<f64> {
    let [rows, features, depth] = shape.complete()?;
    let [weight, activation, result] = shape.bits?.map(f64::from);
    let bits = features * depth * weight + rows * depth * activation + rows * features * result;
    Some(bits / 8.0 * f64::from(shape.batch))
}

/// Returns the share of so many bytes that the L2 cache could hold.
pub fn l2_fit(bytes: f64, device: &DeviceLimits) -> Option<f64> {
    (device.l2_bytes > 0).then(|| (device.l2_bytes as f64 / bytes).min(1.0))
}
