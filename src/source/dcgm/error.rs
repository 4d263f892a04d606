//! This module says how DCGM fails, and what to do about it.

use super::abi;
use crate::sample::{Health, Rejection};
use crate::source::device::remedy;

const CHECK_ENGINE: &str =
    "check that nv-hostengine runs at dcgm.address, or leave that empty to embed an engine";
const MATCH_VERSIONS: &str = "use a libdcgm of the host engine's version, 3.3 or later";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load DCGM: {0}")]
    Load(libloading::Error),
    #[error("the library is not DCGM 3 or 4: {0}")]
    Symbol(#[from] libloading::Error),
    #[error("{call} failed: {text} ({code})")]
    Call {
        call: &'static str,
        code: i32,
        text: String,
    },
    #[error("dcgm.address holds a NUL character")]
    Address,
    #[error("DCGM lists no GPU")]
    NoGpu,
    #[error("{call} gave a count of {count}, and has room for {room}")]
    TooLarge {
        call: &'static str,
        count: i64,
        room: usize,
    },
    #[error("DCGM answered with values of the wrong type, or for other fields than were asked for")]
    Malformed,
}

impl Error {
    /// The engine turned this request down, and others may still work.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Call { code, .. } if *code != abi::CONNECTION_NOT_VALID)
    }

    pub fn rejection(&self) -> Option<Rejection> {
        match self {
            Self::TooLarge { .. } => Some(Rejection::TooLarge),
            Self::Malformed => Some(Rejection::Malformed),
            _ => None,
        }
    }

    pub fn health(&self) -> Health {
        match self {
            Self::Load(_) => Health::absent(
                self,
                "install DCGM or set dcgm.library; without dcgm.enabled, NVML is used",
            ),
            Self::Symbol(_) => Health::broken(self, "correct dcgm.library"),
            Self::NoGpu
            | Self::Call {
                code: abi::NVML_NOT_LOADED,
                ..
            } => Health::absent(self, remedy::EXPOSE_GPUS),
            Self::TooLarge { .. }
            | Self::Malformed
            | Self::Call {
                code: abi::VERSION_MISMATCH,
                ..
            } => Health::broken(self, MATCH_VERSIONS),
            Self::Address
            | Self::Call {
                code: abi::CONNECTION_NOT_VALID,
                ..
            } => Health::broken(self, CHECK_ENGINE),
            Self::Call { .. } => Health::broken(
                self,
                "see what `dcgmi discovery -l` and the engine's log say",
            ),
        }
    }
}

/// Returns `None` for a request that the engine turned down.
pub fn unless_refused<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_refusal() => Ok(None),
        result => result.map(Some),
    }
}

pub fn engine_hangs() -> Health {
    Health::broken(
        "DCGM does not answer in time",
        "restart nv-hostengine, and look for XIDs in the kernel log",
    )
}

pub fn gpu_silent() -> Health {
    Health::broken("DCGM has no new values for this GPU", remedy::CHECK_GPU)
}

pub fn no_profiling() -> Health {
    Health::degraded(
        "DCGM gives no profiling values, so no SM, tensor, DRAM or link activity",
        "stop any other profiler; before Hopper, DCGM needs its profiling module and CAP_SYS_ADMIN",
    )
}
