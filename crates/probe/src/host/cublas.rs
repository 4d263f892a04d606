//! cuBLASLt's logger, which tells the shape of each matmul just before its launch.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use hopper_protocol::GemmCall;

use super::objects;
use crate::settings::Settings;

const TRACE_MASK: c_int = 2;

type SetMask = unsafe extern "C" fn(c_int) -> c_int;
type OnLog = extern "C" fn(c_int, *const c_char, *const c_char);

static SET_MASK: OnceLock<SetMask> = OnceLock::new();
static LISTENER: OnceLock<fn(GemmCall)> = OnceLock::new();

/// Takes the logger, once the process has loaded cuBLASLt. This takes the loader's lock, so it must
/// not run inside a callback of the driver's.
pub fn attach(settings: &Settings) {
    static SCANNED: AtomicU64 = AtomicU64::new(0);
    if SET_MASK.get().is_none() && !settings.user_logs_cublas && objects::loaded_since(&SCANNED) {
        take_logger().map(|set_mask| SET_MASK.set(set_mask));
    }
}

/// Switches the logger on with a listener, or off. The first listener serves the whole process.
pub fn log_shapes(listener: Option<fn(GemmCall)>) {
    let on = listener.map(|listener| LISTENER.set(listener)).is_some();
    if let Some(set_mask) = SET_MASK.get() {
        // SAFETY: the declared signature, in a library that stays loaded.
        unsafe { set_mask(if on { TRACE_MASK } else { 0 }) };
    }
}

fn take_logger() -> Option<SetMask> {
    let library = objects::loaded()
        .iter()
        .find(|object| object.is_named("libcublasLt"))?
        .pin()?;
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the declared signatures, in a library that stays loaded.
    unsafe {
        let set_callback = library
            .get::<unsafe extern "C" fn(OnLog) -> c_int>(b"cublasLtLoggerSetCallback")
            .ok()?;
        let set_file = library
            .get::<unsafe extern "C" fn(*mut c_void) -> c_int>(b"cublasLtLoggerSetFile")
            .ok()?;
        let set_mask = *library.get::<SetMask>(b"cublasLtLoggerSetMask").ok()?;
        // With a file, it would print each line to standard output as well.
        (set_callback(on_log) == 0 && set_file(std::ptr::null_mut()) == 0).then_some(set_mask)
    }
}

extern "C" fn on_log(_level: c_int, _function: *const c_char, message: *const c_char) {
    if message.is_null() {
        return;
    }
    // SAFETY: cuBLASLt passes a C string that lasts for the call.
    let message = unsafe { CStr::from_ptr(message) };
    let _ = std::panic::catch_unwind(|| {
        LISTENER.get()?(GemmCall::from_log_line(message.to_str().ok()?)?);
        Some(())
    });
}
