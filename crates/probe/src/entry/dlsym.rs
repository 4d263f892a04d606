//! Stands in for `dlsym`, so that whoever looks up a hooked driver function gets its wrapper.
//!
//! Every process of a container runs this, perhaps before `malloc` works. For any other name it
//! allocates nothing and keeps no state but one address.

use std::ffi::{CStr, c_char, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{RTLD_DEFAULT, RTLD_LAZY, RTLD_NEXT, RTLD_NOLOAD};

use super::target::Hook;
use super::wrappers;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

#[cfg(target_arch = "x86_64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";
#[cfg(target_arch = "aarch64")]
const FIRST_GLIBC: &CStr = c"GLIBC_2.17";

/// `RTLD_NEXT` and `RTLD_DEFAULT` depend on who calls, which glibc reads from the return address. So
/// this asks [`route`] where to go, and jumps there with the caller's stack as it was.
// SAFETY: it has the signature of the C library's function, which it stands in for on purpose.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "sub rsp, 8", "call {route}", "add rsp, 8", "pop rsi", "pop rdi", "jmp rax",
        route = sym route
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {route}", "mov x16, x0", "ldr x30, [sp, #16]",
        "ldp x0, x1, [sp], #32", "br x16",
        route = sym route
    );
}

/// Another hook that asks for `RTLD_NEXT` gets what follows it, which is our export or the driver's.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: `dlsym` takes a C string.
    let hooked = handle != RTLD_NEXT
        && !name.is_null()
        && Hook::named(unsafe { CStr::from_ptr(name) }).is_some();
    if hooked {
        look_up_wrapper
    } else {
        next_dlsym()
    }
}

unsafe extern "C" fn look_up_wrapper(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the host's own arguments, and `route` has read the name.
    let (found, name) = unsafe { (next_dlsym()(handle, name), CStr::from_ptr(name)) };
    // Our exports must not make a process without a driver believe that it has one.
    let found = if is_ours(found) {
        driver_function(name)
    } else {
        found
    };
    wrappers::wrap(name, found.expose_provenance(), false) as *mut c_void
}

/// The function that the host would have linked without the probe. If there is none, `dlerror` says so.
pub fn driver_function(name: &CStr) -> *mut c_void {
    // SAFETY: with `RTLD_NOLOAD` nothing is loaded. The handle stays open, so the address stays valid.
    unsafe {
        // A driver that was loaded with `RTLD_LOCAL` is out of the reach of `RTLD_NEXT`.
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        let next = std::hint::black_box(glibc_dlsym()(RTLD_NEXT, name.as_ptr()));
        if next.is_null() && driver != RTLD_DEFAULT {
            next_dlsym()(driver, name.as_ptr())
        } else {
            next
        }
    }
}

fn is_ours(address: *mut c_void) -> bool {
    let base = |address: *const c_void| {
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` takes any address, and fills `info` when it succeeds.
        unsafe {
            (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase)
        }
    };
    base(address) == base(ptr::from_ref(&NEXT).cast())
}

static NEXT: AtomicUsize = AtomicUsize::new(0);

/// The `dlsym` of the next preloaded hook, or else glibc's.
fn next_dlsym() -> Dlsym {
    if NEXT.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        NEXT.store(
            unsafe { glibc_dlsym()(RTLD_NEXT, c"dlsym".as_ptr()) }.expose_provenance(),
            Relaxed,
        );
    }
    // SAFETY: the address is that of a `dlsym`.
    unsafe { transmute::<usize, Option<Dlsym>>(NEXT.load(Relaxed)) }.unwrap_or_else(glibc_dlsym)
}

fn glibc_dlsym() -> Dlsym {
    // SAFETY: every glibc has this version of `dlsym`, and the probe links the library that holds it.
    unsafe {
        let next = libc::dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr());
        // A probe that was loaded after glibc has nothing to find behind itself.
        let found = if next.is_null() {
            libc::dlvsym(RTLD_DEFAULT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr())
        } else {
            next
        };
        transmute::<*mut c_void, Dlsym>(found)
    }
}
