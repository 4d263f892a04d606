//! This module stands in for XID events. As in NVML, a set sees only those raised after the
//! registration.

use nvml_wrapper_sys::bindings::nvmlEventData_t;

use super::*;

const XID: u64 = 8;

/// This holds each registered GPU, and how many of its XIDs are past.
type Set = Vec<(Handle, usize)>;

export! {
    fn nvmlEventSetCreate(set: Out<*mut Set>) {
        set.put(Box::into_raw(Box::default()))
    }

    fn nvmlEventSetFree(set: Out<Set>) {
        // SAFETY: it came from `nvmlEventSetCreate`.
        drop(unsafe { Box::from_raw(set.0) });
        Ok(())
    }

    fn nvmlDeviceRegisterEvents(handle: Handle, kinds: u64, set: Out<Set>) {
        let past = handle.open()?.gpu().xids.len();
        set.get().extend((kinds & XID != 0).then_some((handle, past)));
        Ok(())
    }

    fn nvmlEventSetWait_v2(set: Out<Set>, event: Out<nvmlEventData_t>, _timeout: u32) {
        let (now, _) = session(|_| false)?;
        for (handle, past) in set.get() {
            let gpu = &now.gpus[handle.place()];
            if let Some(&code) = gpu.xids.get(*past) {
                *past += 1;
                let event = event.get();
                event.device = handle.0 as _;
                event.eventType = XID;
                event.eventData = code;
                return Ok(());
            }
            if matches!(gpu.state, State::Lost | State::Unlisted) {
                return Err(GPU_IS_LOST);
            }
        }
        Err(TIMEOUT)
    }
}
