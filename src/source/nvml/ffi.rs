//! This module holds the calls that nvml-wrapper lacks, or makes twice.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::nvmlProcessInfo_t;

pub fn gpu_instance_id(mig_device: &Device) -> Result<u32, NvmlError> {
    let call = nvml_sym(mig_device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: the handle belongs to this open library, and `id` outlives the call.
    nvml_try(unsafe { call(mig_device.handle(), &mut id) })?;
    Ok(id)
}

/// Makes one call for up to 64 processes, where nvml-wrapper counts them first.
pub fn compute_pids(device: &Device) -> Result<Vec<u32>, NvmlError> {
    match listed_pids(device, 64) {
        Err(NvmlError::InsufficientSize(_)) => listed_pids(device, 4096),
        result => result,
    }
}

fn listed_pids(device: &Device, mut count: u32) -> Result<Vec<u32>, NvmlError> {
    let call = nvml_sym(
        device
            .nvml()
            .lib()
            .nvmlDeviceGetComputeRunningProcesses_v3
            .as_ref(),
    )?;
    let blank = nvmlProcessInfo_t {
        pid: 0,
        usedGpuMemory: 0,
        gpuInstanceId: 0,
        computeInstanceId: 0,
    };
    let mut processes = vec![blank; count as usize];
    // SAFETY: the handle belongs to this open library, and `processes` has room for `count` entries.
    nvml_try(unsafe { call(device.handle(), &mut count, processes.as_mut_ptr()) })?;
    Ok(processes
        .iter()
        .take(count as usize)
        .map(|process| process.pid)
        .collect())
}
