//! The hardware counters have one owner. PM sampling and the range profiler take turns through a
//! lease.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::source::Gate;

#[derive(Clone, Default)]
pub struct Lease(Arc<Mutex<()>>);

pub struct LeaseGuard<'a> {
    gate: &'a Gate,
    _guard: MutexGuard<'a, ()>,
}

impl Lease {
    /// Waits for the lease. GPM readings of the GPU keep clear of it.
    pub fn take<'a>(&'a self, gate: &'a Gate, uuid: &str) -> LeaseGuard<'a> {
        let guard = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        gate.set_disturbed(Some(uuid));
        LeaseGuard {
            gate,
            _guard: guard,
        }
    }
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        self.gate.set_disturbed(None);
    }
}
