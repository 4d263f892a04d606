//! This module says what NVML's errors mean, and what to do about them.

use std::path::Path;

use nvml_wrapper::error::NvmlError::{self, *};

use crate::sample::Health;
use crate::source::device::remedy::{CHECK_GPU, EXPOSE_GPUS};

/// The GPU or the driver is gone, so no other call on this handle can be trusted.
pub fn is_fatal(error: &NvmlError) -> bool {
    matches!(
        error,
        GpuLost | Uninitialized | DriverNotLoaded | LibRmVersionMismatch
    )
}

/// Asking again would get the same answer.
pub fn is_unsupported(error: &NvmlError) -> bool {
    matches!(
        error,
        NotSupported | NoPermission | FunctionNotFound | FailedToLoadSymbol(_)
    )
}

pub fn optional<T>(result: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    match result {
        Err(error) if is_unsupported(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// This struct holds the calls that failed in a round and cost only their own values.
#[derive(Default)]
pub struct Faults(Vec<(&'static str, NvmlError)>);

impl Faults {
    /// Hands a fatal error back.
    pub fn note(&mut self, what: &'static str, error: NvmlError) -> Result<(), NvmlError> {
        if is_fatal(&error) {
            return Err(error);
        }
        self.0.push((what, error));
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn take(&mut self) -> Option<NvmlError> {
        self.0.pop().map(|(_, error)| error)
    }

    pub fn health(&self) -> Health {
        let Some((what, error)) = self.0.first() else {
            return Health::Up;
        };
        let remedy = if is_unsupported(error) {
            "stop any other profiler on this GPU; in a virtual machine, enable GPM on the host"
        } else {
            CHECK_GPU
        };
        Health::degraded(format!("cannot read {what}: {error}"), remedy)
    }
}

pub fn cannot_open(error: &NvmlError, library: &Path) -> Health {
    let library = library.display();
    match error {
        LibloadingError(error) => Health::absent(
            format!("cannot load NVML: {error}"),
            format!("install the NVIDIA driver, or set nvml.library; {EXPOSE_GPUS}"),
        ),
        FailedToLoadSymbol(_) => Health::broken(
            format!("{library} is not NVML: {error}"),
            "correct nvml.library",
        ),
        DriverNotLoaded | LibraryNotFound => {
            Health::absent(error, format!("load the NVIDIA driver; {EXPOSE_GPUS}"))
        }
        LibRmVersionMismatch => Health::broken(
            format!("{library} and the loaded driver are of different versions"),
            "finish the driver upgrade: reload the driver or reboot, and restart this container",
        ),
        NoPermission | OperatingSystem => Health::broken(
            error,
            format!("give this user access to /dev/nvidia*; {EXPOSE_GPUS}"),
        ),
        _ => Health::broken(
            format!("cannot initialize NVML: {error}"),
            "see what nvidia-smi says",
        ),
    }
}

pub fn cannot_reopen(failure: &Health) -> Health {
    let (reason, _) = failure.problem().unwrap_or_default();
    Health::degraded(
        format!("NVML is kept open, since it could not be opened again: {reason}"),
        "restart the daemon's container once nvidia-smi works on the host",
    )
}

pub fn no_gpu() -> Health {
    Health::absent("the driver lists no GPU", EXPOSE_GPUS)
}

pub fn library_hangs() -> Health {
    Health::broken("NVML hangs while it is being opened", CHECK_GPU)
}

pub fn gpu_fails(error: &NvmlError) -> Health {
    Health::broken(error, CHECK_GPU)
}

pub fn gpu_hangs() -> Health {
    Health::broken("a call to the driver hangs", CHECK_GPU)
}

/// Returns the health for a GPU that failed before it gave its UUID.
pub fn of_unknown_gpu(index: u32, health: &Health) -> Health {
    let (reason, remedy) = health.problem().unwrap_or_default();
    Health::broken(format!("GPU {index}: {reason}"), remedy)
}

pub fn no_gpm() -> Health {
    Health::degraded(
        "this GPU has no GPM, so no SM, tensor, DRAM or link activity",
        "GPM needs Hopper or later; the dcgm source can read these from older data-center GPUs",
    )
}

pub fn no_instances() -> Health {
    Health::degraded(
        "MIG is on, and no instance is visible",
        "create instances; in a container, seeing them takes CAP_SYS_ADMIN or NVIDIA_MIG_MONITOR_DEVICES=all",
    )
}
