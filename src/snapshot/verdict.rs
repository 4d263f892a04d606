//! A snapshot holds each device's verdict as plain data. [`crate::verdict`] has the rules that reach it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub state: State,
    pub summary: String,
    /// These are the readings that the state rests on.
    pub evidence: Vec<String>,
    /// The losses are sorted with the largest first. They overlap, so they do not add up.
    pub losses: Vec<Loss>,
    /// This holds what the ranking leaves out.
    pub notes: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Idle,
    HostBound,
    MemoryBound,
    ComputeBound,
    WaitingOnCollectives,
    Throttled,
}

impl State {
    pub fn title(self) -> &'static str {
        match self {
            Self::Idle => "Idle",
            Self::HostBound => "Host-bound",
            Self::MemoryBound => "Memory-bound",
            Self::ComputeBound => "Compute-bound",
            Self::WaitingOnCollectives => "Waiting on collectives",
            Self::Throttled => "Throttled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: Cause,
    /// This is the most of the step time that the remedy could win.
    pub estimated_win: f64,
    pub finding: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Gaps,
    Collectives,
    Clocks,
    EmptySms,
    Bytes,
    Precision,
    Padding,
    Unfused,
}

impl Cause {
    pub fn title(self) -> &'static str {
        match self {
            Self::Gaps => "Gaps between kernels",
            Self::Collectives => "Collectives",
            Self::Clocks => "Lowered clocks",
            Self::EmptySms => "SMs without work",
            Self::Bytes => "Bytes from DRAM",
            Self::Precision => "Tensor precision",
            Self::Padding => "Tile padding",
            Self::Unfused => "Unfused kernels",
        }
    }
}
