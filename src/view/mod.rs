//! The views: pure functions from samples to ratios. No I/O.

mod coverage;
mod fill;
mod gaps;
mod kernel;
mod l2_fit;
pub mod measured;
mod occupancy;
mod set;
mod steps;
mod totals;
mod trace;
mod waves;

pub use fill::useful_operations;
pub use kernel::KernelViews;
pub use occupancy::Limiter;
pub use set::{Mean, View, Views};
pub use steps::of_steps;
pub use totals::{CountedSteps, KernelTotals, TraceTotals};
pub use trace::{KernelSummary, TraceViews, of_trace};
