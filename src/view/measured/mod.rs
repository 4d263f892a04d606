//! This module computes views that come from hardware counters.

mod device;
pub mod range;
mod roles;

pub use device::{is_idle, occupancy_of_limit, of_counters, of_reading};
pub use roles::of_roles;
