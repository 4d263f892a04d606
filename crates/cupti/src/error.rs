//! Failures, sorted by what a caller can do about them.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot load {name}: {reason}")]
    Load { name: &'static str, reason: String },
    #[error("the library is too old to have {0}")]
    Symbol(&'static str),
    #[error("no privilege to read the GPU's performance counters")]
    Privilege,
    #[error("the GPU's performance counters are busy")]
    Busy,
    #[error("another profiler is attached to this process")]
    OtherProfiler,
    #[error("{0} is not supported on this device")]
    Unsupported(&'static str),
    #[error("this CUPTI or chip has none of the counters")]
    NoCounters,
    #[error("the hardware buffer overflowed")]
    Overflow,
    #[error("CUDA has no device {0}")]
    NoDevice(String),
    #[error("{function} failed with code {code}")]
    Call { function: &'static str, code: u32 },
}

impl Error {
    pub(crate) fn from_cupti(function: &'static str, code: u32) -> Result<(), Self> {
        Err(match code {
            0 => return Ok(()),
            8 if function == "cuptiPmSamplingDecodeData" => Self::Overflow,
            26 => Self::Busy,
            27 | 33 | 41..=46 => Self::Unsupported(function),
            35 | 40 => Self::Privilege,
            39 => Self::OtherProfiler,
            _ => Self::Call { function, code },
        })
    }

    pub(crate) fn from_cuda(function: &'static str, code: u32) -> Result<(), Self> {
        if code == 0 {
            Ok(())
        } else {
            Err(Self::Call { function, code })
        }
    }
}
