//! Folds the launches of one device into a trace window.

use std::collections::HashMap;
use std::ops::Range;

use hopper_protocol::{DeviceLimits, Launch, MAX_LAUNCHES, TraceWindow};

use crate::table::{KernelRef, KernelTable};

/// A window whose kernels end later than this is cut here.
const MAX_WINDOW_NS: u64 = 30_000_000_000;

#[derive(Default)]
pub struct Timeline {
    table: KernelTable,
    /// Their start times are absolute, and any number but 0 may stand for a graph launch.
    pub launches: Vec<Launch>,
    /// The start of the earliest launch that is missing.
    cut_ns: Option<u64>,
}

impl Timeline {
    pub fn add(&mut self, kernel: KernelRef, ran: Range<u64>, graph_launch: u32) {
        match self
            .table
            .index(kernel)
            .filter(|_| self.launches.len() < MAX_LAUNCHES)
        {
            Some(kernel) => self.launches.push(Launch {
                kernel,
                start_ns: ran.start,
                duration_ns: ran.end - ran.start,
                graph_launch,
            }),
            None => self.cut_at(ran.start),
        }
    }

    /// Ends the window at a launch that is missing, so that it leaves no hole.
    pub fn cut_at(&mut self, start_ns: u64) {
        self.cut_ns = Some(self.cut_ns.map_or(start_ns, |cut| cut.min(start_ns)));
    }

    /// `traced` is when tracing was on. Kernels launched by then can end later, and lengthen the window.
    pub fn into_window(
        self,
        uuid: String,
        limits: DeviceLimits,
        traced: Range<u64>,
    ) -> TraceWindow {
        let Self {
            table,
            mut launches,
            cut_ns,
        } = self;
        launches.sort_by_key(|launch| launch.start_ns);
        let start_ns = launches
            .first()
            .map_or(traced.start, |first| first.start_ns.min(traced.start));
        let latest = start_ns + MAX_WINDOW_NS;
        let cut_ns = cut_ns.unwrap_or(latest).min(latest);
        launches.retain(|launch| launch.start_ns < cut_ns && launch.end_ns() <= latest);
        let end_ns = launches
            .iter()
            .map(Launch::end_ns)
            .fold(traced.end.min(cut_ns), u64::max);
        let mut numbers = HashMap::from([(0, 0)]);
        for launch in &mut launches {
            let next = numbers.len() as u32;
            launch.graph_launch = *numbers.entry(launch.graph_launch).or_insert(next);
            launch.start_ns -= start_ns;
        }
        let duration_ns = end_ns.saturating_sub(start_ns);
        TraceWindow {
            uuid,
            limits,
            start_ns,
            duration_ns,
            kernels: table.kernels,
            launches,
        }
    }
}
