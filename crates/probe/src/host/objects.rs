//! The shared objects that the process has loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use libc::{Elf64_Phdr, dl_phdr_info};
use libloading::os::unix::Library;

pub struct Object {
    /// It is empty for the program itself.
    pub path: PathBuf,
    pub base: usize,
    pub segments: Vec<Elf64_Phdr>,
    /// This is what [`loads`] gave when the object was listed.
    loads: u64,
}

impl Object {
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }

    /// Keeps the object loaded. It waits for a `dlopen` under way, and is `None` if the object has gone.
    pub fn pin(&self) -> Option<Library> {
        let path = Some(&self.path).filter(|path| !path.as_os_str().is_empty());
        // SAFETY: with `RTLD_NOLOAD` nothing is loaded, so no initializer runs.
        let library = unsafe { Library::open(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
        let unmoved = || {
            loaded()
                .iter()
                .any(|now| now.path == self.path && now.base == self.base)
        };
        (loads() == self.loads || unmoved()).then_some(library)
    }
}

pub fn loaded() -> Vec<Object> {
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _size: usize, found: *mut c_void) -> c_int {
        // SAFETY: `found` is the vector below. The loader's `info`, with its name and headers, is
        // valid during the call.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() {
                c""
            } else {
                CStr::from_ptr(info.dlpi_name)
            };
            (*found.cast::<Vec<Object>>()).push(Object {
                path: OsStr::from_bytes(name.to_bytes()).into(),
                base: info.dlpi_addr as usize,
                loads: info.dlpi_adds,
                segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()).into(),
            });
        }
        0
    }
    let mut found: Vec<Object> = Vec::new();
    // SAFETY: `each` takes this vector.
    unsafe { iterate(each, (&raw mut found).cast()) };
    found
}

/// Says whether an object has been loaded since the last call with this counter.
pub fn loaded_since(seen: &AtomicU64) -> bool {
    let loads = loads();
    seen.swap(loads, SeqCst) != loads
}

/// Returns how many objects the process has ever loaded.
fn loads() -> u64 {
    unsafe extern "C" fn first(info: *mut dl_phdr_info, _size: usize, loads: *mut c_void) -> c_int {
        // SAFETY: `loads` is the integer below, and `info` is valid during the call.
        unsafe { *loads.cast::<u64>() = (*info).dlpi_adds };
        1
    }
    let mut loads = 0_u64;
    // SAFETY: `first` takes this integer.
    unsafe { iterate(first, (&raw mut loads).cast()) };
    loads
}

/// A child forked meanwhile would keep the loader's lock, and hang in its next `dlopen`.
///
/// # Safety
/// `data` must be what `visit` takes.
unsafe fn iterate(
    visit: unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int,
    data: *mut c_void,
) {
    // SAFETY: the caller's promise.
    super::process::between_forks(|| unsafe { libc::dl_iterate_phdr(Some(visit), data) });
}
