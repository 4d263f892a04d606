//! What a probe saw on one device in one window.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Kernel;

/// The limits of a device as CUDA reports them. Under MIG they are the instance's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLimits {
    pub compute_capability: [u32; 2],
    pub sms: u32,
    pub l2_bytes: u64,
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub registers_per_sm: u32,
    pub shared_bytes_per_sm: u32,
    pub reserved_shared_bytes_per_block: u32,
}

/// Each distinct kernel once, and the order and times of its launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceWindow {
    /// The device's UUID without the `GPU-` or `MIG-` in front.
    pub uuid: String,
    pub limits: DeviceLimits,
    /// It is in nanoseconds since the Unix epoch.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub kernels: Vec<Kernel>,
    /// They are sorted by start, and there are none when the process launched nothing.
    pub launches: Vec<Launch>,
}

/// One run of a kernel. On the wire it is an array, in the order of the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "WireLaunch", into = "WireLaunch")]
pub struct Launch {
    /// An index into [`TraceWindow::kernels`].
    pub kernel: u32,
    /// It counts from the window's start.
    pub start_ns: u64,
    pub duration_ns: u64,
    /// It is 0 for an eager launch. The nodes of one graph launch share a number, counted from 1.
    pub graph_launch: u32,
}

type WireLaunch = (u32, u64, u64, u32);

impl From<WireLaunch> for Launch {
    fn from((kernel, start_ns, duration_ns, graph_launch): WireLaunch) -> Self {
        Self {
            kernel,
            start_ns,
            duration_ns,
            graph_launch,
        }
    }
}

impl From<Launch> for WireLaunch {
    fn from(launch: Launch) -> Self {
        (
            launch.kernel,
            launch.start_ns,
            launch.duration_ns,
            launch.graph_launch,
        )
    }
}

impl Launch {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

/// One pass of the range profiler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeWindow {
    pub uuid: String,
    pub duration_ns: u64,
    /// The keys are CUPTI's metric names. A counter that this CUPTI or chip lacks is left out.
    pub counters: BTreeMap<String, f64>,
    /// This is the time inside the profiler calls, during which the process cannot launch.
    pub pause_ns: u64,
    /// The kernels that ran inside the range, if they were asked for.
    pub trace: Option<TraceWindow>,
}
