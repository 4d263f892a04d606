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

use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

pub use registry::{Answer, Probes};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use self::peer::Peer;
use self::status::no_workload;
use super::socket::{self, Binding, RETRY};
use super::{Context, vital};
use crate::sample::{Health, Rejection, Source};

/// This delay bounds the cost of a peer that connects in a loop.
const ACCEPT_DELAY: Duration = Duration::from_millis(5);

pub fn start(context: Context, probes: Probes) {
    vital::spawn("probes", move || {
        let path = &context.settings.probe.socket;
        let mut connections = 0;
        let mut has_listened = false;
        loop {
            match listen(path) {
                Ok((listener, binding)) => {
                    has_listened = true;
                    context.set_needs_restart(Source::Probe, None);
                    context.status(Source::Probe, None, no_workload());
                    while !binding.is_lost() {
                        accept(&context, &probes, &listener, &mut connections);
                    }
                }
                Err(error) => {
                    // A container keeps its mount of a folder that the host has deleted.
                    let unmounted = has_listened && error.kind() == ErrorKind::NotFound;
                    let fault = unmounted.then_some("the folder of the probes' socket is gone");
                    context.set_needs_restart(Source::Probe, fault);
                    let reason = format!("cannot listen on {}: {error}", path.display());
                    let remedy = "set HOPPER__PROBE__SOCKET to a free path in a folder that the daemon may write, for the daemon and the workload";
                    context.status(Source::Probe, None, Health::broken(reason, remedy));
                    thread::sleep(RETRY);
                }
            }
        }
    });
}

fn listen(path: &Path) -> io::Result<(UnixListener, Binding)> {
    // Workloads run as any user.
    let listener = socket::listen(path, 0o666)?;
    set_socket_timeout(&listener, Timeout::Recv, Some(RETRY))?;
    Ok((listener, Binding::of(path)))
}

/// Takes one connection, if one comes in time.
fn accept(context: &Context, probes: &Probes, listener: &UnixListener, connections: &mut u64) {
    let served = listener.accept().and_then(|(stream, _)| {
        thread::sleep(ACCEPT_DELAY);
        *connections += 1;
        admit(context, probes, stream, *connections)
    });
    if let Err(error) = served
        && error.kind() != ErrorKind::WouldBlock
    {
        tracing::warn!(%error, "cannot accept a probe");
        thread::sleep(RETRY);
    }
}

fn admit(context: &Context, probes: &Probes, stream: UnixStream, id: u64) -> io::Result<()> {
    let peer = Peer::of(&stream)?;
    let Some(entry) = probes.admit(id, &peer, context.settings.probe.max_connections) else {
        context.reject(Source::Probe, Rejection::TooManyConnections);
        return Ok(());
    };
    let context = context.clone();
    thread::Builder::new()
        .name("probe".into())
        .spawn(move || connection::serve(&context, stream, peer, entry))
        .map(drop)
}
