//! Jitter spreads windows around their period.

use std::time::Duration;

use crate::sample::Periods;

pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(1.0 + Periods::JITTER * (2.0 * fastrand::f64() - 1.0))
}
