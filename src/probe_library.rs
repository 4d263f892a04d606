//! This module holds the probe's library, which the binary carries, and puts it where a workload
//! can load it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hopper_protocol::LIBRARY_NAME;

pub static BYTES: &[u8] = include_bytes!(env!("HOPPER_PROBE_LIBRARY"));

pub const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// Returns the library's absolute path.
pub fn install(folder: &Path) -> anyhow::Result<PathBuf> {
    write(folder).with_context(|| format!("cannot write {LIBRARY_NAME} to {}", folder.display()))
}

/// Writing into a mapped library would crash the processes that use it, so the file is replaced whole.
fn write(folder: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(folder)?.join(LIBRARY_NAME);
    if fs::read(&path).is_ok_and(|found| found == BYTES) {
        return Ok(path);
    }
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o755))
        .tempfile_in(folder)?;
    draft.write_all(BYTES)?;
    draft.persist(&path)?;
    Ok(path)
}

pub fn is_probe(path: &OsStr) -> bool {
    Path::new(path).ends_with(LIBRARY_NAME)
}

/// The loader splits its list at these, and has no way to quote them.
pub fn is_preload_separator(byte: &u8) -> bool {
    b": ".contains(byte)
}

pub fn preloaded(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    let paths = list.as_bytes().split(is_preload_separator);
    paths.filter(|path| !path.is_empty()).map(OsStr::from_bytes)
}

/// The probe comes first: a `dlsym` hook before it may go straight to glibc, and hide every launch.
pub fn preload_list(library: &Path, others: &OsStr) -> OsString {
    let others = preloaded(others).filter(|path| !is_probe(path));
    let all: Vec<_> = [library.as_os_str()].into_iter().chain(others).collect();
    all.join(OsStr::new(":"))
}
