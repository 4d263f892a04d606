//! Every way in which the host calls the probe.
//!
//! A library gets a driver function in one of three ways: by linking it (`exports`), by `dlsym`
//! (`dlsym`), or from `cuGetProcAddress`. Each gives it a wrapper (`wrappers`), which decodes the
//! call for the hooks (`dispatch`).

#![allow(unsafe_code)]

mod dispatch;
mod dlsym;
mod exports;
mod target;
mod wrappers;

/// The CUDA driver calls this. A failure costs the probe, not the process, so it reports success.
// SAFETY: the driver looks this name up in this library alone.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        crate::hooks::switch_off();
        drop(std::panic::catch_unwind(crate::cupti::start));
    });
    1
}
