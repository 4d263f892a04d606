//! This module holds the calls that nvml-wrapper lacks, or makes twice.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::{nvmlDevice_t, nvmlProcessInfo_t, nvmlReturn_t};

pub fn gpu_instance_id(mig_device: &Device) -> Result<u32, NvmlError> {
    let call = nvml_sym(mig_device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: the handle belongs to this open library, and `id` outlives the call.
    nvml_try(unsafe { call(mig_device.handle(), &mut id) })?;
    Ok(id)
}

type ListProcesses =
    unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut nvmlProcessInfo_t) -> nvmlReturn_t;

/// Under MPS the driver lists the server alone, and its clients take a call of their own.
pub fn compute_pids(device: &Device) -> Result<Vec<u32>, NvmlError> {
    let library = device.nvml().lib();
    let direct = nvml_sym(library.nvmlDeviceGetComputeRunningProcesses_v3.as_ref())?;
    let mut pids = all_pids(device, *direct)?;
    if !pids.is_empty() {
        let clients = nvml_sym(library.nvmlDeviceGetMPSComputeRunningProcesses_v3.as_ref());
        // A driver that cannot list them still has listed the others.
        pids.extend(
            clients
                .and_then(|call| all_pids(device, *call))
                .unwrap_or_default(),
        );
    }
    Ok(pids)
}

/// Makes one call for up to 64 processes, where nvml-wrapper counts them first.
fn all_pids(device: &Device, call: ListProcesses) -> Result<Vec<u32>, NvmlError> {
    match listed_pids(device, call, 64) {
        Err(NvmlError::InsufficientSize(_)) => listed_pids(device, call, 4096),
        result => result,
    }
}

fn listed_pids(
    device: &Device,
    call: ListProcesses,
    mut count: u32,
) -> Result<Vec<u32>, NvmlError> {
    let blank = nvmlProcessInfo_t {
        pid: 0,
        usedGpuMemory: 0,
        gpuInstanceId: 0,
        computeInstanceId: 0,
    };
    let mut processes = vec![blank; count as usize];
    // SAFETY: the call and the handle belong to this open library, and `processes` has room for `count` entries.
    nvml_try(unsafe { call(device.handle(), &mut count, processes.as_mut_ptr()) })?;
    Ok(processes
        .iter()
        .take(count as usize)
        .map(|process| process.pid)
        .collect())
}
