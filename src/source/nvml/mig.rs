//! This module reads a GPU's MIG instances.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::NVML_DEVICE_MIG_ENABLE;

use super::error::{is_fatal, optional};
use super::gpm::Gpm;
use super::{ffi, queries};
use crate::sample::MigInstance;
use crate::source::device::{Values, mig_profile};

/// A slice is a GPU instance. Its compute instances share its memory and its counters.
pub struct Slice<'a> {
    pub instance: MigInstance,
    pub gpm: Gpm<'a>,
    /// There is one handle per compute instance, and always at least one.
    handles: Vec<Device<'a>>,
}

impl Slice<'_> {
    /// Returns the instance's memory and processes.
    pub fn read(&mut self) -> Result<(Values, Option<Vec<u32>>), NvmlError> {
        let mut values = Values::new();
        optional(queries::memory(&self.handles[0], &mut values))
            .inspect_err(|_| self.gpm.forget())?;
        let pids: Option<Vec<_>> = self
            .handles
            .iter()
            .map(|handle| ffi::compute_pids(handle).ok())
            .collect();
        Ok((values, pids.map(|pids| pids.concat())))
    }
}

/// Returns `None` when MIG is off.
pub fn slices<'a>(gpu: &Device<'a>) -> Result<Option<Vec<Slice<'a>>>, NvmlError> {
    if optional(gpu.mig_mode())?.is_none_or(|mode| mode.current != NVML_DEVICE_MIG_ENABLE) {
        return Ok(None);
    }
    let mut slices = BTreeMap::new();
    for index in 0..gpu.mig_device_count()? {
        // A slot can be empty, hidden from this container, or destroyed while it is being read.
        match gpu
            .mig_device_by_index(index)
            .and_then(|handle| add(&mut slices, handle))
        {
            Err(error) if is_fatal(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(Some(slices.into_values().collect()))
}

fn add<'a>(slices: &mut BTreeMap<u32, Slice<'a>>, handle: Device<'a>) -> Result<(), NvmlError> {
    let id = ffi::gpu_instance_id(&handle)?;
    let uuid = handle.uuid()?;
    let sms = optional(handle.attributes())?.map(|attributes| attributes.multiprocessor_count);
    let profile = optional(handle.name())?.as_deref().and_then(mig_profile);
    let slice = slices.entry(id).or_insert_with(|| Slice {
        instance: MigInstance {
            id,
            uuids: Vec::new(),
            profile,
            sms: Some(0),
        },
        gpm: Gpm::instance(id),
        handles: Vec::new(),
    });
    slice.instance.uuids.push(uuid);
    slice.instance.sms = slice
        .instance
        .sms
        .zip(sms)
        .map(|(others, own)| others.saturating_add(own));
    slice.handles.push(handle);
    Ok(())
}

pub fn layout(slices: &Option<Vec<Slice>>) -> Option<Vec<MigInstance>> {
    Some(
        slices
            .as_ref()?
            .iter()
            .map(|slice| slice.instance.clone())
            .collect(),
    )
}

/// Returns the new handles, with the GPM samples of the instances that did not change.
pub fn carry_over<'a>(
    mut new: Option<Vec<Slice<'a>>>,
    old: Option<Vec<Slice<'a>>>,
) -> Option<Vec<Slice<'a>>> {
    for old in old.into_iter().flatten() {
        if let Some(same) = new
            .iter_mut()
            .flatten()
            .find(|slice| slice.instance == old.instance)
        {
            same.gpm = old.gpm;
        }
    }
    new
}
