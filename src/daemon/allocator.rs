//! This module makes glibc's allocator give back what tenants' messages took.
#![allow(unsafe_code)]

/// By default glibc keeps up to eight arenas per core, and each keeps the most that its threads ever
/// used. The connections' peaks would then add up, however little they hold at one time.
pub fn bound_free_memory() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [
        (nix::libc::M_ARENA_MAX, 1),
        (nix::libc::M_MMAP_THRESHOLD, 256 << 10),
    ] {
        // SAFETY: `mallopt` takes two integers, and locks the allocator while it changes it.
        unsafe { nix::libc::mallopt(parameter, value) };
    }
}

/// By itself glibc gives back only the end of its heap, and one live block there keeps all below it.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes an integer, locks the allocator, and touches only free blocks.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
