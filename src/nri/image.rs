//! This module checks that an image can load the probe. A preloaded library that cannot load stops
//! every process of its container.
//!
//! An image is a tenant's. No link in it is followed out of its layer, and nothing but a regular
//! file is opened.

use std::collections::BTreeSet;
use std::env::consts::ARCH;
use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use object::ReadCache;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::elf::{self, Needs};
use super::policy::Skip;
use crate::snapshot::nri::Outcome;

/// This bounds the memory that a check can take. A libc has about 2 MiB.
const MAX_LIBRARY_MIB: u64 = 32;

/// `paths` are those of the image's layers, with the top one first.
pub fn check(paths: &[PathBuf], needs: &Needs) -> Result<(), Skip> {
    let layers = paths.iter().map(|path| {
        File::open(path).map_err(|error| unreadable(format!("{}: {error}", path.display())))
    });
    let layers = layers.collect::<Result<Vec<_>, _>>()?;
    // A mount of the node's that has not reached the daemon looks like this.
    if paths.iter().all(|path| is_empty(path)) {
        return Err(unreadable("its folders are empty, as the daemon sees them"));
    }
    // One musl program would be enough to fail, even beside glibc.
    let musl = format!("ld-musl-{ARCH}.so.1");
    let loader = copies(&layers, &musl, OFlags::NOFOLLOW)
        .next()
        .transpose()?;
    if loader.is_some_and(|(_, metadata)| !is_whiteout(&metadata)) {
        return Err(unsupported("it has musl, and the probe needs glibc"));
    }
    for (name, wanted) in &needs.libraries {
        let defined = versions(&layers, name, needs)?
            .ok_or_else(|| unsupported(format!("it has no {name} for {ARCH}")))?;
        if let Some(version) = wanted.difference(&defined).last() {
            return Err(unsupported(format!("its {name} lacks {version}")));
        }
    }
    Ok(())
}

/// Returns the symbol versions of the library that the loader would take, if there is one.
fn versions(layers: &[File], name: &str, needs: &Needs) -> Result<Option<BTreeSet<String>>, Skip> {
    let failed = |error: &dyn std::fmt::Display| unreadable(format!("{name}: {error}"));
    for copy in copies(layers, name, OFlags::empty()) {
        let (handle, metadata) = copy?;
        if !metadata.is_file() {
            break;
        }
        if metadata.len() > MAX_LIBRARY_MIB << 20 {
            return Err(failed(&format!("it has over {MAX_LIBRARY_MIB} MiB")));
        }
        let file = File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
            .map_err(|error| failed(&error))?;
        let found = elf::versions(&ReadCache::new(file), needs.machine);
        if let Some(defined) = found.map_err(|error| failed(&error))? {
            return Ok(Some(defined));
        }
    }
    Ok(None)
}

/// Returns what has this name in the loader's default folders, from the top layer down. Each is a
/// handle that has not opened its file.
fn copies<'a>(
    layers: &'a [File],
    name: &'a str,
    flags: OFlags,
) -> impl Iterator<Item = Result<(File, Metadata), Skip>> + 'a {
    let multiarch = format!("lib/{ARCH}-linux-gnu");
    let paths: Vec<_> = [&multiarch, "lib64", "lib"]
        .iter()
        .flat_map(|folder| [format!("/{folder}/{name}"), format!("/usr/{folder}/{name}")])
        .collect();
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let open = move |layer: &File, path: &str| {
        let handle = match openat2(layer, path, flags, Mode::empty(), resolve) {
            Err(Errno::NOENT | Errno::NOTDIR) => return None,
            opened => opened.map(File::from).map_err(std::io::Error::from),
        };
        let copy = handle.and_then(|handle| handle.metadata().map(|metadata| (handle, metadata)));
        Some(copy.map_err(|error| unreadable(format!("{path}: {error}"))))
    };
    layers.iter().flat_map(move |layer| {
        let paths = paths.clone().into_iter();
        paths.filter_map(move |path| open(layer, &path))
    })
}

/// A layer deletes a file of those below it with a character device of the same name.
fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}

fn unsupported(detail: impl ToString) -> Skip {
    Skip::because(Outcome::UnsupportedImage, detail)
}

pub fn unreadable(detail: impl ToString) -> Skip {
    Skip::because(Outcome::UnreadableImage, detail)
}
