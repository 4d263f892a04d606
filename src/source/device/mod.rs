//! This module holds what the `nvml` and `dcgm` sources share.

mod access;
mod inventory;
pub mod remedy;
mod timing;
mod values;

use std::thread::{self, JoinHandle};
use std::time::SystemTime;

pub use access::check_access;
pub use inventory::Inventory;
pub use timing::{Backoff, FROZEN_ROUNDS, SLOW_ROUNDS, Ticker, round_timeout, with_watchdog};
pub use values::{Unit, Values, drop_frozen_gpm, drop_gpm_if_zero, is_activity, trimmed};

use super::vital;

/// A worker that cannot be started is tried again. One that panics ends the process.
pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name).spawn(|| vital::run(work));
    spawned
        .inspect_err(|error| tracing::error!(%error, "cannot start a thread"))
        .ok()
}

/// Returns the GPU instance's profile in a MIG device's name: `1g.10gb` in `NVIDIA H100 MIG
/// 1g.10gb`, and `3g.40gb` in the compute instance `1c.3g.40gb`.
pub fn mig_profile(name: &str) -> Option<String> {
    let last = name.rsplit(' ').next()?;
    let profile = last.split_once("c.").map_or(last, |(_, profile)| profile);
    profile.contains("g.").then(|| profile.into())
}

pub fn unix_now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_the_gpu_instances() {
        assert_eq!(
            mig_profile("NVIDIA H100 80GB HBM3 MIG 1g.10gb+me").unwrap(),
            "1g.10gb+me"
        );
        assert_eq!(
            mig_profile("NVIDIA H200 MIG 1c.3g.71gb").unwrap(),
            "3g.71gb"
        );
        assert_eq!(mig_profile("NVIDIA H200"), None);
    }
}
