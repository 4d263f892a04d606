//! This module defines which sources there are, and how each is doing.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Nvml,
    Dcgm,
    Counters,
    Probe,
    Range,
    Kubelet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case", tag = "state")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Up,
    /// It works, but part of what it should give is missing.
    Degraded {
        reason: String,
        remedy: String,
    },
    /// What it needs is not there: no library, no privilege, no probed workload. That is not a
    /// fault.
    Absent {
        reason: String,
        remedy: String,
    },
    /// It should work and does not.
    Broken {
        reason: String,
        remedy: String,
    },
}

impl Health {
    pub fn degraded(reason: impl ToString, remedy: impl ToString) -> Self {
        Self::Degraded {
            reason: reason.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub fn absent(reason: impl ToString, remedy: impl ToString) -> Self {
        Self::Absent {
            reason: reason.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub fn broken(reason: impl ToString, remedy: impl ToString) -> Self {
        Self::Broken {
            reason: reason.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self, Self::Up | Self::Degraded { .. })
    }

    /// Returns the reason and the remedy, unless all is well.
    pub fn problem(&self) -> Option<(&str, &str)> {
        match self {
            Self::Up => None,
            Self::Degraded { reason, remedy }
            | Self::Absent { reason, remedy }
            | Self::Broken { reason, remedy } => Some((reason, remedy)),
        }
    }
}

/// This enum says why input was dropped.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    OutOfRange,
    Malformed,
    TooLarge,
    TooFast,
    TooManyConnections,
    TooManySeries,
    ForeignGpu,
}
