//! Whatever a hook does, the host's call reaches the driver once, and gets the driver's answer.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::host::process;

static OFF: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The probe's own calls, and those that come back through another hook, pass straight through.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The host's call.
pub struct Call<'a> {
    real: &'a dyn Fn() -> u32,
    result: Option<u32>,
}

impl Call<'_> {
    /// Makes the call unless it has been made, and returns its `CUresult`.
    pub fn run(&mut self) -> u32 {
        *self.result.get_or_insert_with(self.real)
    }

    pub fn succeeds(&mut self) -> bool {
        self.run() == 0
    }

    /// The hook has done the call's work by other means.
    pub fn mark_done(&mut self) {
        self.result = Some(0);
    }
}

/// While a thread has this, its calls pass straight through.
pub struct Inside(());

impl Inside {
    /// Returns `None` where the hooks must do nothing.
    #[inline]
    pub fn enter() -> Option<Self> {
        (!is_off() && !process::is_forked_child() && !INSIDE.replace(true)).then(|| Self(()))
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

/// Runs `hook`, and then the call if the hook has not.
pub fn guarded(real: &dyn Fn() -> u32, hook: impl FnOnce(&mut Call)) -> u32 {
    let Some(_inside) = Inside::enter() else {
        return real();
    };
    let mut call = Call { real, result: None };
    if catch_unwind(AssertUnwindSafe(|| hook(&mut call))).is_err() {
        switch_off();
    }
    call.run()
}

pub fn pass_through_on_this_thread() {
    INSIDE.set(true);
}

/// From now on every call passes straight through.
pub fn switch_off() {
    OFF.store(true, Relaxed);
}

pub fn is_off() -> bool {
    OFF.load(Relaxed)
}
