//! The `nvml` source.
//!
//! A supervisor opens the library and paces two threads per GPU, one for readings and one for XIDs.
//! Any call can hang for good, so none that names a GPU is made by the supervisor.

mod crew;
mod ffi;
mod gpm;
mod meter;
mod mig;
mod queries;
mod reader;
mod session;
mod trouble;
mod worker_handle;
mod xid;

use std::sync::Arc;

use self::crew::Crew;
use self::session::Session;
use super::Context;
use super::device::{Backoff, Roster, Ticker, deadline, spawn, watched};
use crate::sample::Source;

/// Returns at once.
pub fn start(context: Context) {
    spawn("nvml".into(), move || supervise(&context));
}

fn supervise(context: &Context) {
    let roster = Arc::new(Roster::new(context.clone(), Source::Nvml));
    let mut crew = Crew::default();
    while let Some(hold) = context.gate.hold(Source::Nvml) {
        let hold = Arc::new(hold);
        let interval = context.settings.interval;
        let (mut ticker, mut backoff) = (Ticker::new(interval), Backoff::default());
        let mut session: Option<Arc<Session>> = None;
        let mut fresh = true;
        while ticker.wait(&context.gate) {
            let wanted = session.as_ref().is_none_or(|session| crew.wants_reopening(session));
            if backoff.due(wanted, roster.longest_wait()) {
                let reopen = || {
                    crew.dismiss();
                    drop(session.take());
                    Session::open(context, &roster, &hold, fresh)
                };
                let opened =
                    watched(deadline(interval) * 5, || roster.fail(trouble::library_hangs()), reopen);
                session = opened.map_err(|health| roster.fail(health)).ok().map(Arc::new);
                fresh = session.is_none();
            }
            if let Some(session) = &session {
                crew.round(session);
            }
        }
        crew.dismiss();
    }
}
