//! Sources read the GPUs and the node. Each owns its threads or processes and sends
//! [`Event`](crate::sample::Event)s.

mod context;
pub mod counters;
pub mod dcgm;
mod device;
mod gate;
mod jitter;
pub mod kubelet;
pub mod nvml;
pub mod probe;
pub mod range;
pub mod socket;
pub(crate) mod vital;

pub use context::Context;
pub use gate::{Gate, Hold};

/// This struct holds what a command can ask of the running sources.
#[derive(Clone)]
pub struct Sources {
    /// This is `None` unless enabled.
    pub range: Option<range::Range>,
}

/// Starts each enabled source. Call it inside the runtime.
pub fn start(context: &Context) -> Sources {
    let settings = &context.settings;
    let probes = probe::Probes::default();
    let lease = counters::Lease::default();
    if settings.dcgm.enabled {
        dcgm::start(context.clone());
    } else {
        nvml::start(context.clone());
    }
    if settings.kubernetes.enabled {
        kubelet::start(context.clone());
    }
    if settings.probe.enabled {
        probe::start(context.clone(), probes.clone());
    }
    if settings.counters.enabled {
        counters::start(context.clone(), probes.clone(), lease.clone());
    }
    Sources {
        range: settings
            .range
            .enabled
            .then(|| range::start(context.clone(), probes, lease)),
    }
}
