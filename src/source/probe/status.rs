//! The listener and its connections report to the store through this module.

use crate::sample::{DeviceId, Event, Health, Rejection, Source};
use crate::source::Context;

pub fn report(context: &Context, device: Option<DeviceId>, health: Health) {
    context.send_from_tenant(Event::Status {
        source: Source::Probe,
        device,
        health,
    });
}

pub fn reject(context: &Context, reason: Rejection) {
    context.send_from_tenant(Event::Rejected {
        source: Source::Probe,
        reason,
    });
}

pub fn no_workload() -> Health {
    Health::absent(
        "no workload here runs with the probe, so there is no per-kernel view and no fill",
        "start it with `hopper-exporter run -- COMMAND`, or set LD_PRELOAD to libhopper_probe.so",
    )
}
