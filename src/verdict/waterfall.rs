//! This module computes a GPU's time, from all of it down to the useful tensor work.

use serde::Serialize;

use super::facts::Facts;
use crate::snapshot::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Allocated,
    KernelRunning,
    SmActive,
    TensorActive,
    UsefulTensorWork,
}

impl Level {
    pub fn title(self) -> &'static str {
        match self {
            Self::Allocated => "Allocated",
            Self::KernelRunning => "A kernel runs",
            Self::SmActive => "SMs hold warps",
            Self::TensorActive => "Tensor cores busy",
            Self::UsefulTensorWork => "Useful tensor work",
        }
    }

    /// Returns where the time between the level above and this one goes.
    pub fn lost_to(self) -> &'static str {
        match self {
            Self::Allocated => "nothing",
            Self::KernelRunning => "gaps between kernels",
            Self::SmActive => "SMs without work",
            Self::TensorActive => "stalls and other work",
            Self::UsefulTensorWork => "tile padding",
        }
    }

    /// Returns what gives the level, where it is not known.
    pub fn needs(self) -> &'static str {
        match self {
            Self::UsefulTensorWork => "the probe, and GEMMs of known shape",
            _ => "nvml or dcgm",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Stage {
    pub level: Level,
    /// This is the share of the GPU's time.
    pub share: Option<f64>,
    /// This is the share lost since the level above, where both are known.
    pub lost: Option<f64>,
    /// The share is computed from a model, not measured.
    pub model: bool,
}

pub fn waterfall(device: &Device) -> [Stage; 5] {
    let facts = Facts::of(device);
    let useful = facts.tensor.and_then(|tensor| {
        if tensor == 0.0 {
            Some(0.0)
        } else {
            Some(tensor * facts.fill?)
        }
    });
    let mut above = None;
    [
        (Level::Allocated, Some(1.0)),
        (Level::KernelRunning, facts.busy),
        (Level::SmActive, facts.sm_active),
        (Level::TensorActive, facts.tensor),
        (Level::UsefulTensorWork, useful),
    ]
    .map(|(level, share)| {
        let lost = std::mem::replace(&mut above, share)
            .zip(share)
            .map(|(above, share)| (above - share).max(0.0));
        Stage {
            level,
            share,
            lost,
            model: level == Level::UsefulTensorWork,
        }
    })
}
