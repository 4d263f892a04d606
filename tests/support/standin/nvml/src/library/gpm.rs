//! This module stands in for GPM samples, and the metrics between two of them.

use std::time::{Duration, Instant};

use nvml_wrapper_sys::bindings::{nvmlGpmMetricsGet_t, nvmlGpmSupport_t};

use super::*;
use crate::Quantity::*;

type Sample = Option<(Handle, Instant)>;

fn take(handle: Handle, sample: &Out<Sample>) -> Outcome {
    if handle.open()?.gpu().capability[0] < 9 {
        return Err(NOT_SUPPORTED);
    }
    sample.put(Some((handle, Instant::now())))
}

fn metric(id: u32) -> Outcome<Quantity> {
    Ok(match id {
        1 => EnginePercent,
        2 => SmPercent,
        3 => OccupancyPercent,
        5 => TensorPercent,
        10 => DramPercent,
        20 => PcieTransmitMib,
        21 => PcieReceiveMib,
        60 => NvlinkReceiveMib,
        61 => NvlinkTransmitMib,
        _ => return Err(NOT_SUPPORTED),
    })
}

export! {
    fn nvmlGpmQueryDeviceSupport(handle: Handle, support: Out<nvmlGpmSupport_t>) {
        support.get().isSupportedDevice = (handle.open()?.gpu().capability[0] >= 9).into();
        Ok(())
    }

    fn nvmlGpmSampleAlloc(sample: Out<*mut Sample>) {
        sample.put(Box::into_raw(Box::new(None)))
    }

    fn nvmlGpmSampleFree(sample: Out<Sample>) {
        // SAFETY: it came from `nvmlGpmSampleAlloc`.
        drop(unsafe { Box::from_raw(sample.0) });
        Ok(())
    }

    fn nvmlGpmSampleGet(handle: Handle, sample: Out<Sample>) {
        take(handle, &sample)
    }

    fn nvmlGpmMigSampleGet(handle: Handle, instance: u32, sample: Out<Sample>) {
        take(Handle::new(handle.place(), Some((instance, 0))), &sample)
    }

    fn nvmlGpmMetricsGet(request: Out<nvmlGpmMetricsGet_t>) {
        let request = request.get();
        let taken = |sample: *mut _| Out::<Sample>(<*mut _>::cast(sample)).get().ok_or(INVALID_ARGUMENT);
        let (first, before) = taken(request.sample1)?;
        let (handle, after) = taken(request.sample2)?;
        if first.0 != handle.0 {
            return Err(INVALID_ARGUMENT);
        }
        let device = handle.open()?;
        let xids_at_start = device.at_start.gpus[handle.place()].xids.len();
        let scale = if device.gpu().xid_stops_gpm && device.gpu().xids.len() > xids_at_start {
            0.0
        } else if after.duration_since(before) <= Duration::from_millis(100) {
            // The values are plausible and wrong, as the driver's are.
            0.5
        } else {
            1.0
        };
        for slot in &mut request.metrics[..request.numMetrics as usize] {
            let value = metric(slot.metricId).and_then(|quantity| device.value(quantity));
            slot.nvmlReturn = value.err().unwrap_or(0);
            slot.value = value.unwrap_or(0.0) * scale;
        }
        Ok(())
    }
}
