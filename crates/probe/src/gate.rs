//! Keeps the probe's thread out of CUDA and CUPTI while the host captures a graph, tears something
//! down, starts a profiler or exits.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::host::process;
use crate::lock;

/// The longest that a host thread waits for the probe's thread.
const HOST_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The whole protocol between the host's threads and the probe's.
///
/// | `holds` | `busy` | Meaning |
/// |---|---|---|
/// | 0 | no | The probe's thread may start work. |
/// | 0 | yes | It works, and may rest inside that work. |
/// | some | yes | It cuts its rest short and winds up, while the host waits. |
/// | some | no | The host goes ahead, and the probe's thread starts nothing. |
struct State {
    /// One for each capture under way and each call that excludes the probe. Exit takes one for good.
    holds: usize,
    /// The probe's thread has a [`Quiet`].
    busy: bool,
    exiting: bool,
}

static STATE: Mutex<State> = Mutex::new(State {
    holds: 0,
    busy: false,
    exiting: false,
});
static CHANGED: Condvar = Condvar::new();

fn wait_while(limit: Duration, blocked: fn(&mut State) -> bool) -> MutexGuard<'static, State> {
    CHANGED
        .wait_timeout_while(lock(&STATE), limit, blocked)
        .unwrap_or_else(PoisonError::into_inner)
        .0
}

fn change(edit: fn(&mut State)) {
    edit(&mut lock(&STATE));
    CHANGED.notify_all();
}

/// While the probe's thread has this, no graph is being captured and it may call CUDA and CUPTI.
pub struct Quiet(());

impl Quiet {
    /// Returns `None` if the host holds the gate for all of `limit`.
    pub fn wait(limit: Duration) -> Option<Self> {
        let mut state = wait_while(limit, |state| state.holds > 0);
        state.busy = state.holds == 0;
        state.busy.then(|| Self(()))
    }

    /// Sleeps for `length`, or until the host wants the gate.
    pub fn rest(&self, length: Duration) {
        drop(wait_while(length, |state| state.holds == 0));
    }

    pub fn host_is_waiting(&self) -> bool {
        lock(&STATE).holds > 0
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        change(|state| state.busy = false);
    }
}

/// While a host thread has this, the probe's thread stays out.
pub struct Hold(());

impl Hold {
    /// Waits for the probe's thread to wind up its work.
    pub fn take() -> Self {
        change(|state| state.holds += 1);
        drop(wait_while(HOST_WAIT_TIMEOUT, |state| state.busy));
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        change(|state| state.holds -= 1);
    }
}

pub fn is_exiting() -> bool {
    lock(&STATE).exiting
}

/// Makes exit wait for the probe's thread, before the exit handlers that were registered so far.
pub fn close_at_exit() {
    extern "C" fn close() {
        if !process::is_forked_child() {
            change(|state| state.exiting = true);
            std::mem::forget(Hold::take());
        }
    }
    process::on_exit(close);
}
