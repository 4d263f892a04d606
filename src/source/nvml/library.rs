//! Opens NVML, and gives back the memory that it takes for nothing.
//!
//! `nvmlInit` clears a static table of 13 MB, with room for far more GPUs than a node has. That makes it
//! resident, and half the daemon's memory. A page of it that holds only zeros reads the same once it has
//! been given back to the kernel.
#![allow(unsafe_code)]

use std::ffi::{OsStr, c_int, c_void};
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use libc::{PF_W, PT_LOAD, dl_phdr_info};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

pub struct Library {
    nvml: Nvml,
    /// Dropped after `nvmlShutdown`.
    _user: Arc<()>,
}

impl Library {
    pub fn open(path: &OsStr) -> Result<Self, NvmlError> {
        static USERS: Mutex<Weak<()>> = Mutex::new(Weak::new());
        let mut users = USERS.lock().unwrap_or_else(PoisonError::into_inner);
        // A thread that hangs in the driver keeps an earlier opening alive.
        let earlier = users.upgrade();
        let nvml = Nvml::builder().lib_path(path).init()?;
        if let (None, Ok(function)) = (&earlier, &nvml.lib().nvmlInit_v2) {
            for statics in zeroed_statics(*function as usize) {
                // SAFETY: `nvml` keeps them mapped. No call is under way, since this is the only opening
                // and the lock holds back another, and NVML has started no thread that works on them.
                unsafe { release_zeros(statics) };
            }
        }
        let user = earlier.unwrap_or_default();
        *users = Arc::downgrade(&user);
        Ok(Self { nvml, _user: user })
    }
}

impl Deref for Library {
    type Target = Nvml;

    fn deref(&self) -> &Nvml {
        &self.nvml
    }
}

/// The `.bss` of the shared object that holds this address.
fn zeroed_statics(address: usize) -> Vec<Range<usize>> {
    type Search = (usize, Vec<Range<usize>>);
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
        // SAFETY: `search` is the pair below, and `info` with its headers is valid during the call.
        let ((address, found), base, headers) = unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&mut *search.cast::<Search>(), (*info).dlpi_addr, headers)
        };
        let segments = headers.iter().filter(|header| header.p_type == PT_LOAD).map(|header| {
            let at = |offset| (base + header.p_vaddr + offset) as usize;
            (header.p_flags, at(0), at(header.p_filesz), at(header.p_memsz))
        });
        let holds = segments.clone().any(|(_, start, _, end)| (start..end).contains(address));
        let writable = segments.filter(|(flags, ..)| holds && flags & PF_W != 0);
        found.extend(writable.map(|(_, _, end_of_file, end)| end_of_file..end));
        holds.into()
    }
    let mut search: Search = (address, Vec::new());
    // SAFETY: `each` takes this pair.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut search).cast()) };
    search.1
}

/// # Safety
/// The whole pages in `memory` must be private, anonymous and readable, and nothing may write to them meanwhile.
unsafe fn release_zeros(memory: Range<usize>) {
    let size = rustix::param::page_size();
    let zeros = vec![0_u8; size];
    for page in (memory.start.div_ceil(size)..memory.end / size).map(|number| (number * size) as *mut u8) {
        // SAFETY: the caller's promise. Such a page reads as zeros again, and a refusal leaves it as it is.
        unsafe {
            if std::slice::from_raw_parts(page, size) == zeros {
                libc::madvise(page.cast(), size, libc::MADV_DONTNEED);
            }
        }
    }
}
