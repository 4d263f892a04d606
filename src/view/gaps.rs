//! This module computes the time between kernels.

use hopper_protocol::Launch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gaps {
    /// The span runs from the first start to the last end. Tracing sees only what is launched after
    /// it is on, so the time before can hide a running graph.
    pub span_ns: u64,
    /// This is the part of the span in which no kernel ran.
    pub idle_ns: u64,
}

/// Launches may overlap, and come in any order.
pub fn gaps<'a>(launches: impl IntoIterator<Item = &'a Launch>) -> Option<Gaps> {
    let mut runs: Vec<_> = launches
        .into_iter()
        .map(|launch| (launch.start_ns, launch.end_ns()))
        .collect();
    runs.sort_unstable();
    let first = runs.first()?.0;
    let mut last = first;
    let mut idle_ns = 0;
    for (start, end) in runs {
        idle_ns += start.saturating_sub(last);
        last = last.max(end);
    }
    Some(Gaps {
        span_ns: last - first,
        idle_ns,
    })
}
