//! `install-probe` writes out the library that this binary carries.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hopper_protocol::LIBRARY_NAME;

const LIBRARY: &[u8] = include_bytes!(env!("HOPPER_PROBE_LIBRARY"));

#[derive(Debug, clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    super::output::print(format!("{}\n", install(&args.folder)?.display()))
}

/// Returns the library's absolute path.
pub(super) fn install(folder: &Path) -> anyhow::Result<PathBuf> {
    write(folder).with_context(|| format!("cannot write {LIBRARY_NAME} to {}", folder.display()))
}

/// Writing into a mapped library would crash the processes that use it, so the file is replaced whole.
fn write(folder: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(folder)?.join(LIBRARY_NAME);
    if fs::read(&path).is_ok_and(|found| found == LIBRARY) {
        return Ok(path);
    }
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o755))
        .tempfile_in(folder)?;
    draft.write_all(LIBRARY)?;
    draft.persist(&path)?;
    Ok(path)
}
