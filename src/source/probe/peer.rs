//! This module finds out who is at the other end of a probe's connection, by the kernel's word and
//! not its own.

use std::fs;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use crate::sample::{DeviceId, Gpu};
use crate::source::Context;

#[derive(Clone)]
pub struct Peer {
    /// This is `None` for a process outside the daemon's PID namespace.
    pub pid: Option<u32>,
    pub pod_uid: Option<String>,
}

impl Peer {
    pub fn of(stream: &UnixStream) -> io::Result<Self> {
        let credentials =
            nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials)?;
        let pid = u32::try_from(credentials.pid()).ok().filter(|&pid| pid > 0);
        let cgroup = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/cgroup")).ok());
        Ok(Self {
            pid,
            pod_uid: cgroup.as_deref().and_then(pod_uid),
        })
    }

    /// The driver lists the process there. Where it cannot, as in a PID namespace, an open device
    /// file does as well; but not under MIG, whose instances share one.
    pub fn uses(&self, context: &Context, gpu: &Gpu, device: &DeviceId) -> bool {
        let Some(pid) = self.pid else { return false };
        let file = gpu
            .minor
            .filter(|_| gpu.instances.is_empty())
            .map(|minor| PathBuf::from(format!("/dev/nvidia{minor}")));
        context.runs_on(pid, device)
            || file.is_some_and(|file| open_files(pid).any(|open| open == file))
    }
}

fn open_files(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| fs::read_link(entry.path()).ok())
}

/// Returns the outermost pod in the path, because a tenant can name the cgroups below its own.
fn pod_uid(cgroup: &str) -> Option<String> {
    cgroup.split(['/', '\n']).find_map(|part| {
        // cgroupfs writes `pod<uid>`, and systemd `kubepods-burstable-pod<uid with underscores>.slice`.
        let uid = part
            .trim_end_matches(".slice")
            .rsplit_once("pod")?
            .1
            .replace('_', "-");
        (uid.len() >= 32 && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-')).then_some(uid)
    })
}

#[cfg(test)]
mod tests {
    use super::pod_uid;

    #[test]
    fn finds_the_pod_under_either_cgroup_driver() {
        let uid = "0f1e2d3c-1111-2222-3333-444455556666";
        let systemd = uid.replace('-', "_");
        for cgroup in [
            format!(
                "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{systemd}.slice/cri-containerd-ab.scope\n"
            ),
            format!("12:pids:/kubepods/besteffort/pod{uid}/ab\n11:cpu:/\n"),
            format!(
                "0::/../../kubepods-pod{systemd}.slice/crio-ab.scope/pod99999999-1111-2222-3333-444455556666\n"
            ),
        ] {
            assert_eq!(pod_uid(&cgroup).as_deref(), Some(uid), "{cgroup}");
        }
        assert_eq!(pod_uid("0::/system.slice/podman-ab.scope\n"), None);
    }
}
