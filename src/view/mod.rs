//! The views are pure functions from samples to ratios. They do no I/O.

mod coverage;
pub(crate) mod description;
mod fill;
mod gaps;
mod input;
mod kernel;
pub mod measured;
mod occupancy;
mod operands;
mod set;
mod steps;
mod table;
mod totals;
mod trace;
mod waves;

pub use fill::useful_operations;
pub use kernel::KernelViews;
pub use occupancy::Limiter;
pub use set::{Mean, Views};
pub use steps::of_steps;
pub use table::View;
pub use totals::{CountedSteps, KernelTotals, TraceTotals};
pub use trace::{KernelSummary, TraceViews, of_trace};
