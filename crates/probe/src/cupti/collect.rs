//! Takes CUPTI's activity records while a window is open.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::sync::Mutex;

use hopper_cuda::Device;
use hopper_cupti::activity::Record;
use hopper_protocol::Launch;

use super::nodes;
use crate::lock;
use crate::table::{Geometry, KernelRef};
use crate::timeline::Timeline;

static OPEN: Mutex<Option<BTreeMap<Device, Timeline>>> = Mutex::new(None);

pub fn open() {
    *lock(&OPEN) = Some(BTreeMap::new());
}

pub fn close() -> BTreeMap<Device, Timeline> {
    lock(&OPEN).take().unwrap_or_default()
}

pub fn take_record(record: &Record, name: &CStr) {
    // A kernel that had not ended at a forced flush has no times.
    if record.start == 0 || record.end < record.start || crate::host::process::is_forked_child() {
        return;
    }
    let shape = nodes::shape_of(record.graphNodeId, record.correlationId);
    let kernel = KernelRef {
        name,
        geometry: geometry(record),
        shape: shape.as_ref(),
    };
    let graph_launch = if record.graphNodeId == 0 {
        0
    } else {
        record.correlationId.max(1)
    };
    if let Some(devices) = lock(&OPEN).as_mut() {
        let timeline = devices.entry(Device(record.deviceId as i32)).or_default();
        timeline.add(kernel, record.start..record.end, graph_launch);
    }
}

fn geometry(record: &Record) -> Geometry {
    let cluster = [record.clusterX, record.clusterY, record.clusterZ];
    let cluster = (!cluster.contains(&0)).then_some(cluster);
    Geometry {
        grid: [record.gridX, record.gridY, record.gridZ],
        block: [record.blockX, record.blockY, record.blockZ],
        cluster,
        max_active_blocks: None,
        max_active_clusters: cluster
            .map(|_| record.maxActiveClusters)
            .filter(|&clusters| clusters > 0),
        registers: record.registersPerThread.into(),
        shared_bytes: record
            .staticSharedMemory
            .saturating_add(record.dynamicSharedMemory),
        shared_config_bytes: Some(record.sharedMemoryExecuted).filter(|&bytes| bytes > 0),
    }
}

/// A graph that is running when tracing stops goes on writing its kernels' end times in its next
/// replays, over those of the traced one. Such an end comes after the last start of its own launch.
///
/// This drops those kernels, and cuts the window where they would leave a hole after sound ones.
pub fn drop_overwritten(timeline: &mut Timeline, stopped_ns: u64) {
    let launches = &mut timeline.launches;
    launches.sort_by_key(|launch| launch.start_ns);
    let last_starts: HashMap<_, _> = launches
        .iter()
        .map(|launch| (launch.graph_launch, launch.start_ns))
        .collect();
    let sound = |launch: &Launch| {
        launch.graph_launch == 0
            || launch.end_ns() <= stopped_ns.max(last_starts[&launch.graph_launch])
    };
    let hole = launches
        .iter()
        .skip_while(|launch| !sound(launch))
        .find(|launch| !sound(launch))
        .copied();
    launches.retain(sound);
    if let Some(hole) = hole {
        timeline.cut_at(hole.start_ns);
    }
}
