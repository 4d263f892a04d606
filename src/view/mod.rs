//! The views are pure functions from samples to ratios. They do no I/O.

mod accumulator;
mod attention;
mod coverage;
pub(crate) mod description;
mod fill;
mod gaps;
mod input;
mod kernel;
mod kinds;
mod load;
pub mod measured;
mod occupancy;
mod operands;
mod set;
mod step_loads;
mod steps;
mod summary;
mod table;
mod totals;
mod trace;
mod triton;
mod waves;

pub use fill::useful_operations;
pub use kernel::KernelViews;
pub use occupancy::Limiter;
pub use set::{MIN_SHARE, Mean, Views};
pub use steps::of_steps;
pub use summary::{KernelSummary, TraceViews};
pub use table::View;
pub use totals::{CountedSteps, KernelTotals, PhaseTotals, Tokens, TraceTotals};
pub use trace::of_trace;
