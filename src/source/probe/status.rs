//! The listener and its connections both report this status.

use crate::sample::Health;

pub fn no_workload() -> Health {
    Health::absent(
        "no workload here runs with the probe, so there is no per-kernel view and no fill",
        "start it with `hopper-exporter run -- COMMAND`, or set LD_PRELOAD to libhopper_probe.so",
    )
}
