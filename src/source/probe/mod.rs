//! The `probe` source listens on a socket for the probes in serving processes, which are untrusted
//! tenants.
//!
//! The daemon asks and a probe answers, so a probe cannot send more often than it is asked.

mod connection;
mod limits;
mod peer;
mod registry;
mod status;
mod wire;

use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Duration;

pub use registry::{Answer, Probes};

use self::peer::Peer;
use self::status::no_workload;
use super::Context;
use super::socket::{self, RETRY};
use crate::sample::{Health, Rejection, Source};

/// This delay bounds the cost of a peer that connects in a loop.
const ACCEPT_DELAY: Duration = Duration::from_millis(5);

pub fn start(context: Context, probes: Probes) {
    thread::spawn(move || {
        let path = &context.settings.probe.socket;
        loop {
            // Workloads run as any user.
            match socket::listen(path, 0o666) {
                Ok(listener) => return accept(&context, &probes, &listener),
                Err(error) => {
                    let reason = format!("cannot listen on {}: {error}", path.display());
                    let remedy = "set HOPPER__PROBE__SOCKET to a free path in a folder that the daemon may write, for the daemon and the workload";
                    context.status(Source::Probe, None, Health::broken(reason, remedy));
                    thread::sleep(RETRY);
                }
            }
        }
    });
}

fn accept(context: &Context, probes: &Probes, listener: &UnixListener) {
    context.status(Source::Probe, None, no_workload());
    for (id, stream) in (1..).zip(listener.incoming()) {
        thread::sleep(ACCEPT_DELAY);
        let served = stream.and_then(|stream| {
            let peer = Peer::of(&stream)?;
            let Some(entry) = probes.admit(id, &peer, context.settings.probe.max_connections)
            else {
                context.reject(Source::Probe, Rejection::TooManyConnections);
                return Ok(());
            };
            let context = context.clone();
            thread::Builder::new()
                .name("probe".into())
                .spawn(move || connection::serve(&context, stream, peer, entry))
                .map(drop)
        });
        if let Err(error) = served {
            tracing::warn!(%error, "cannot accept a probe");
            thread::sleep(RETRY);
        }
    }
}
