//! These functions say what a GPU or a MIG device is, and who runs on it.

use std::ffi::c_char;

use nvml_wrapper_sys::bindings::{nvmlDeviceAttributes_t, nvmlPciInfo_t, nvmlProcessInfo_t};

use super::*;

export! {
    fn nvmlDeviceGetUUID(handle: Handle, text: Out<c_char>, length: u32) {
        let device = handle.open()?;
        let place = usize::from((handle.0 >> 16) as u16);
        let uuid = device.instance().map_or(Some(&device.gpu().uuid), |instance| instance.uuids.get(place));
        write_text(text.array(length as usize), uuid.ok_or(INVALID_ARGUMENT)?)
    }

    fn nvmlDeviceGetName(handle: Handle, text: Out<c_char>, length: u32) {
        let device = handle.open()?;
        let mig = match device.instance() {
            Some(instance) if instance.uuids.len() > 1 => format!(" MIG 1c.{}", instance.profile),
            Some(instance) => format!(" MIG {}", instance.profile),
            None => String::new(),
        };
        write_text(text.array(length as usize), &format!("{}{mig}", device.gpu().name))
    }

    fn nvmlDeviceGetPciInfo_v3(handle: Handle, pci: Out<nvmlPciInfo_t>) {
        write_text(&mut pci.get().busId, &handle.open()?.gpu().pci_bus_id())
    }

    fn nvmlDeviceGetMinorNumber(handle: Handle, minor: Out<u32>) {
        minor.put(handle.open()?.gpu().minor)
    }

    fn nvmlDeviceGetCudaComputeCapability(handle: Handle, major: Out<u32>, minor: Out<u32>) {
        let capability = handle.open()?.gpu().capability;
        major.put(capability[0]).and(minor.put(capability[1]))
    }

    fn nvmlDeviceGetMigMode(handle: Handle, current: Out<u32>, pending: Out<u32>) {
        let mode = handle.open()?.gpu().instances.is_some().into();
        current.put(mode).and(pending.put(mode))
    }

    fn nvmlDeviceGetMaxMigDeviceCount(handle: Handle, count: Out<u32>) {
        handle.open().and_then(|_| count.put(7))
    }

    fn nvmlDeviceGetMigDeviceHandleByIndex(handle: Handle, index: u32, mig: Out<Handle>) {
        let device = handle.open()?;
        let instances = device.gpu().instances.as_ref().ok_or(NOT_SUPPORTED)?;
        let mut all = instances.iter().flat_map(|it| (0..it.uuids.len()).map(|place| (it.id, place)));
        mig.put(Handle::new(handle.place(), Some(all.nth(index as usize).ok_or(NOT_FOUND)?)))
    }

    fn nvmlDeviceGetGpuInstanceId(handle: Handle, id: Out<u32>) {
        id.put(handle.open()?.instance().ok_or(NOT_SUPPORTED)?.id)
    }

    fn nvmlDeviceGetAttributes_v2(handle: Handle, attributes: Out<nvmlDeviceAttributes_t>) {
        let device = handle.open()?;
        let instance = device.instance().ok_or(NOT_SUPPORTED)?;
        attributes.get().multiprocessorCount = instance.sms / instance.uuids.len() as u32;
        Ok(())
    }

    fn nvmlDeviceGetComputeRunningProcesses_v3(handle: Handle, count: Out<u32>, list: Out<nvmlProcessInfo_t>) {
        let device = handle.open()?;
        put_pids(device.instance().map_or(&device.gpu().pids, |instance| &instance.pids), &count, &list)
    }

    fn nvmlDeviceGetMPSComputeRunningProcesses_v3(handle: Handle, count: Out<u32>, list: Out<nvmlProcessInfo_t>) {
        put_pids(&handle.open()?.gpu().mps_pids, &count, &list)
    }
}

fn put_pids(pids: &[u32], count: &Out<u32>, list: &Out<nvmlProcessInfo_t>) -> Outcome {
    if (std::mem::replace(count.get(), pids.len() as u32) as usize) < pids.len() {
        return Err(INSUFFICIENT_SIZE);
    }
    for (place, &pid) in pids.iter().enumerate() {
        list.array(pids.len())[place].pid = pid;
    }
    Ok(())
}
