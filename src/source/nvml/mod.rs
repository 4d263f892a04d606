//! The `nvml` source reads every GPU through NVML.
//!
//! A supervisor opens the library and paces two threads per GPU, one for readings and one for XIDs.
//! Any call can hang for good, so none that names a GPU is made by the supervisor.

mod error;
mod ffi;
mod gpm;
mod mig;
mod queries;
mod reader;
mod sampler;
mod session;
mod worker_handle;
mod worker_pool;
mod xid;

use std::sync::Arc;

use self::session::Session;
use self::worker_pool::WorkerPool;
use super::device::{Backoff, Inventory, Ticker, round_timeout, with_watchdog};
use super::{Context, vital};
use crate::sample::Source;

/// Returns at once.
pub fn start(context: Context) {
    vital::spawn("nvml", move || supervise(&context));
}

fn supervise(context: &Context) {
    let inventory = Arc::new(Inventory::new(context.clone(), Source::Nvml));
    let mut pool = WorkerPool::default();
    while let Some(hold) = context.gate.hold(Source::Nvml) {
        let hold = Arc::new(hold);
        let interval = context.settings.interval;
        let mut ticker = Ticker::new(interval);
        let mut backoff = Backoff::default();
        let mut session: Option<Arc<Session>> = None;
        while ticker.wait(&context.gate) {
            let wanted = session
                .as_ref()
                .is_none_or(|session| pool.wants_reopening(session));
            if backoff.due(wanted, inventory.max_backoff_rounds()) {
                let hangs = || inventory.fail(error::library_hangs());
                with_watchdog(round_timeout(interval) * 5, hangs, || {
                    let working = session.as_ref().filter(|_| inventory.has_working_gpu());
                    if working.is_some_and(|session| !session.can_be_replaced()) {
                        return;
                    }
                    // Only the first `nvmlInit` looks at the GPUs, so the old session must end first.
                    pool.stop();
                    let fresh = session.take().is_none();
                    let opened = Session::open(context, &inventory, &hold, fresh);
                    inventory.note_open(opened.as_ref().err());
                    session = opened
                        .map_err(|health| inventory.fail(health))
                        .ok()
                        .map(Arc::new);
                });
            }
            if let Some(session) = &session {
                if !wanted {
                    *session.cannot_reopen() = None;
                }
                pool.round(session);
            }
        }
        pool.stop();
        // A restart would end the pause.
        inventory.note_open(None);
    }
}
