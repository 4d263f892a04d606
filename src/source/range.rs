//! The `range` source asks a probe to run the range profiler, on request or on a slow schedule.

use std::thread;

use hopper_protocol::Request;

use super::counters::Lease;
use super::jitter::jittered;
use super::probe::Probes;
use super::{Context, vital};
use crate::sample::range::sets;
use crate::sample::{DeviceId, Gpu, Health, Source};

#[derive(Clone)]
pub struct Range {
    context: Context,
    probes: Probes,
    lease: Lease,
}

pub fn start(context: Context, probes: Probes, lease: Lease) -> Range {
    context.status(
        Source::Range,
        None,
        Health::absent(
            "no range window has run lately",
            "run `hopper-exporter range`, or set range.period",
        ),
    );
    let range = Range {
        context,
        probes,
        lease,
    };
    let scheduled = range.clone();
    let period = range.context.settings.range.period;
    if !period.is_zero() {
        vital::spawn("range", move || {
            loop {
                thread::sleep(jittered(period));
                scheduled.run();
            }
        });
    }
    range
}

impl Range {
    /// Runs one rotation of the counter sets on each device, one device at a time, and blocks until
    /// all are done.
    pub fn run(&self) -> Vec<(DeviceId, Health)> {
        let devices: Vec<_> = self.context.gpus().iter().flat_map(Gpu::devices).collect();
        let open = devices
            .into_iter()
            .take_while(|_| self.context.gate.is_open());
        open.map(|device| {
            let health = self.run_on(&device);
            self.context
                .status(Source::Range, Some(&device), health.clone());
            (device, health)
        })
        .collect()
    }

    fn run_on(&self, device: &DeviceId) -> Health {
        let _lease = self.lease.take(&self.context.gate, &device.uuid);
        let millis = self.context.settings.range.window.as_millis() as u64;
        let answer = match self.probes.ask(device, |uuid| Request::Range {
            uuid,
            millis,
            sets: sets(),
        }) {
            Ok(pending) => pending.recv(),
            Err(reason) => {
                return Health::absent(
                    reason,
                    "range counters need one busy process with the probe on the GPU",
                );
            }
        };
        let Ok(answer) = answer else {
            return Health::broken(
                "the probe went away during the window",
                "check the workload's log",
            );
        };
        answer
            .events
            .into_iter()
            .for_each(|event| self.context.send_from_tenant(event));
        match answer.failures.into_iter().next() {
            Some((_, reason)) => Health::broken(
                reason,
                "the serving process needs the CUPTI tracer and the counter privilege, and no other profiler may run",
            ),
            None => Health::Up,
        }
    }
}
