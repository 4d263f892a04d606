//! These types describe a view. The table in `table/mod.rs` has one description for each.

use super::input::KernelInput;
use crate::sample::{Counter, Field};

/// No field has a default, so a row that leaves one out does not compile.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    pub formula: Formula,
    pub metric: Metric,
    pub breakdown: Breakdown,
    pub panel: Panel,
}

/// A formula says where a view's value comes from.
#[derive(Clone, Copy)]
pub(crate) enum Formula {
    /// The function gives each kernel's value, and the view is their mean, weighted by kernel time.
    PerKernel(fn(&KernelInput) -> Option<f64>),
    /// The view is a field of a reading, or a PM sampling counter where the reading lacks it.
    Sampled(Option<Field>, Option<Counter>),
    /// The view needs several samples or its own weight, so `measured/`, `trace.rs`, `steps.rs` or the
    /// accumulator adds it.
    Derived,
}

/// The view is served as `hopper_<stem>_ratio`, beside its numerator and denominator.
#[derive(Clone, Copy)]
pub(crate) struct Metric {
    pub stem: &'static str,
    /// The help text says whether the value is measured or computed.
    pub help: &'static str,
    /// A label tells apart the views that share a stem.
    pub label: Option<(&'static str, &'static str)>,
}

impl Metric {
    pub const fn new(stem: &'static str, help: &'static str) -> Self {
        Self {
            stem,
            help,
            label: None,
        }
    }

    pub const fn with(self, name: &'static str, value: &'static str) -> Self {
        Self {
            label: Some((name, value)),
            ..self
        }
    }
}

/// A scrape can repeat a per-kernel view for parts of a device's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Breakdown {
    None,
    /// The view is repeated by layer role, by kernel family and by row class.
    Kernels,
    /// The view is repeated by pod too, so that an alert can follow it through a rollout.
    KernelsAndPods,
}

/// The terminal and the page have these headings, in this order.
#[derive(Clone, Copy, strum::VariantArray)]
pub(crate) enum Section {
    SmThroughput,
    SmCoverage,
    Occupancy,
    Stalls,
    SpeedOfLight,
    FragmentFill,
    WaveEfficiency,
    L2Fit,
}

/// A panel says where the terminal and the page show a view. The lines of a section count from 1.
#[derive(Clone, Copy)]
pub(crate) enum Panel {
    /// The view is in the metrics and the JSON only.
    Hidden,
    /// The view is measured by the source of this name.
    Measured {
        section: Section,
        line: usize,
        label: &'static str,
        source: &'static str,
    },
    /// The view is computed from what the probe reports, and is marked as a model.
    Model {
        section: Section,
        line: usize,
        label: &'static str,
    },
}
