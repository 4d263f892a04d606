//! This module finds out whether a process has a GPU's device file open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

const NVIDIA_MAJOR: u32 = 195;
/// CUDA opens its devices as it starts, so they are among a process's first descriptors.
const MAX_DESCRIPTORS: usize = 4096;

pub fn has_gpu_open(pid: u32, minor: u32) -> bool {
    has_open(pid, (NVIDIA_MAJOR, minor))
}

/// A tenant can put any file at any path in its container, so only the type and number count.
fn has_open(pid: u32, number: (u32, u32)) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    descriptors
        .flatten()
        .take(MAX_DESCRIPTORS)
        .flatten()
        .map(|entry| entry.path())
        .any(|link| device_number(&link) == Some(number) && gives_access(&link))
}

fn device_number(link: &Path) -> Option<(u32, u32)> {
    // The flag keeps a tenant's own file system from being asked, which might never answer.
    let file = statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE).ok()?;
    (FileType::from_raw_mode(file.stx_mode.into()) == FileType::CharacterDevice)
        .then_some((file.stx_rdev_major, file.stx_rdev_minor))
}

/// A container may make a node for a device that it is denied, and open that with `O_PATH`. The
/// link's own mode says whether the descriptor can read or write.
fn gives_access(link: &Path) -> bool {
    fs::symlink_metadata(link).is_ok_and(|link| link.mode() & 0o600 != 0)
}

#[cfg(test)]
mod tests {
    use rustix::fs::{Mode, OFlags, open};

    use super::*;

    #[test]
    fn a_device_counts_by_its_number_and_only_when_it_is_really_open() {
        const FULL: (u32, u32) = (1, 7);
        let pid = std::process::id();
        let _path_only = open("/dev/full", OFlags::PATH, Mode::empty()).unwrap();
        assert!(!has_open(pid, FULL));
        let _open = fs::File::open("/dev/full").unwrap();
        assert!(has_open(pid, FULL));
    }

    #[test]
    fn a_plain_file_is_no_device_whatever_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let _open = fs::File::create(folder.path().join("nvidia0")).unwrap();
        assert!(!has_open(std::process::id(), (0, 0)));
    }
}
