//! This module serves the range profiler's counters, under names of their own.

use hopper_protocol::DataType;

use super::views::{Ratio, Scope};
use super::{Families, Labels};
use crate::snapshot::Range;

pub fn device(out: &mut Families, labels: &Labels, range: &Range) {
    for (reason, &share) in &range.stalls {
        stall(reason).gauge(out, Scope::DEVICE, labels, share);
    }
    for (reason, &mean) in &range.stall_totals {
        stall(reason).counters(out, Scope::DEVICE, labels, mean);
    }
    for (&kind, &operations) in &range.operations {
        let help = "Measured: tensor operations executed in range windows, by input type.";
        out.counter(
            "hopper_range_tensor_operations_total",
            help,
            &labels.with_known("dtype", dtype(kind)),
            operations,
        );
    }
    let help = "Useful operations, computed from shapes, over the measured executed ones.";
    out.gauge(
        "hopper_range_fragment_fill_ratio",
        help,
        labels,
        range.counted_fill,
    );
    let help = "How far the computed fill is from the measured one, in either direction.";
    out.gauge(
        "hopper_range_fragment_fill_error_ratio",
        help,
        labels,
        range.fill_error.map(f64::abs),
    );
    let help = "Measured: the time in range profiler calls, during which serving stands still.";
    out.counter(
        "hopper_range_pause_seconds_total",
        help,
        labels,
        range.pause_seconds,
    );
}

fn stall(reason: &str) -> Ratio<'_> {
    Ratio {
        stem: "range_warp_stall",
        help: "Measured by the range profiler: warp-cycles in this state over resident warp-cycles.",
        label: Some(("reason", reason)),
    }
}

fn dtype(kind: DataType) -> Option<String> {
    serde_json::to_value(kind).ok()?.as_str().map(Into::into)
}
