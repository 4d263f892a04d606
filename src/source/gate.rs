//! This module decides whether sources may touch the GPUs, and which of them do.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sample::Source;

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    paused: bool,
    stopping: bool,
    holds: BTreeMap<Source, usize>,
    /// This is the GPU whose counters are being switched on and off.
    disturbed: Option<String>,
}

impl State {
    fn closed(&self) -> bool {
        self.paused || self.stopping
    }
}

/// A hold stands for open GPU handles. A pause is complete when every hold has been dropped.
pub struct Hold {
    gate: Gate,
    source: Source,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.gate
            .change(|state| *state.holds.entry(self.source).or_default() -= 1);
    }
}

impl Gate {
    /// Waits out any pause. Returns `None` when the daemon is stopping.
    pub fn hold(&self, source: Source) -> Option<Hold> {
        let mut state = self.wait(Duration::MAX, |state| state.paused && !state.stopping);
        if state.stopping {
            return None;
        }
        *state.holds.entry(source).or_default() += 1;
        Some(Hold {
            gate: self.clone(),
            source,
        })
    }

    /// Returns false, at once, when the source must let go of the GPUs for a pause or a stop.
    #[must_use]
    pub fn sleep(&self, time: Duration) -> bool {
        !self.wait(time, |state| !state.closed()).closed()
    }

    pub fn is_open(&self) -> bool {
        !self.lock().closed()
    }

    pub fn set_paused(&self, paused: bool) {
        self.change(|state| state.paused = paused);
    }

    pub fn stop(&self) {
        self.change(|state| state.stopping = true);
    }

    /// Waits for every hold to be dropped, and names the sources that still have one.
    pub fn wait_released(&self, timeout: Duration) -> Vec<Source> {
        let state = self.wait(timeout, |state| {
            state.holds.values().any(|&count| count > 0)
        });
        state
            .holds
            .iter()
            .filter(|&(_, &count)| count > 0)
            .map(|(&source, _)| source)
            .collect()
    }

    pub fn set_disturbed(&self, uuid: Option<&str>) {
        self.change(|state| state.disturbed = uuid.map(Into::into));
    }

    /// GPM readings swing while PM sampling is switched on or off. Call this before taking one.
    pub fn wait_undisturbed(&self, uuid: &str, timeout: Duration) {
        drop(self.wait(timeout, |state| {
            state.disturbed.as_deref() == Some(uuid) && !state.closed()
        }));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.0.1.notify_all();
    }

    fn wait(
        &self,
        timeout: Duration,
        blocked: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        self.0
            .1
            .wait_timeout_while(self.lock(), timeout, blocked)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }
}
