//! This module defines CUPTI's names for the counters that PM sampling reads, and how their values
//! are scaled.

use hopper_cupti::PmSample;

use crate::sample::Counter;

/// This is the denominator of the sums.
const ELAPSED_CYCLES: &str = "sm__cycles_elapsed.avg";

pub const MAIN: &[Counter] = &[
    Counter::SmActive,
    Counter::ResidentWarps,
    Counter::LongScoreboardWarps,
    Counter::ShortScoreboardWarps,
    Counter::L2Hit,
    Counter::L2Throughput,
    Counter::TensorActive,
    Counter::DramThroughput,
    Counter::RegistersAllocated,
    Counter::SharedAllocated,
];
/// It fills the hardware buffer and costs half a core to decode, so it gets a short window of its own.
pub const THROUGHPUT: &[Counter] = &[Counter::SmThroughput];
pub const ROLES: &[Counter] = &[
    Counter::SmActive,
    Counter::ResidentWarps,
    Counter::LongScoreboardWarps,
    Counter::TensorActive,
    Counter::DramThroughput,
];

enum Unit {
    Percent,
    /// The value is a sum over cycles and SMs.
    Sum,
}

fn metric(counter: Counter) -> (&'static str, Unit) {
    use Unit::{Percent, Sum};
    match counter {
        Counter::SmActive => ("TPC.TriageCompute.sm__cycles_active.sum", Sum),
        Counter::ResidentWarps => ("sm__warps_active.sum", Sum),
        Counter::LongScoreboardWarps => (
            "SM_C.TriageCompute.smsp__warps_issue_stalled_long_scoreboard.sum",
            Sum,
        ),
        Counter::ShortScoreboardWarps => (
            "SM_C.TriageCompute.smsp__warps_issue_stalled_short_scoreboard.sum",
            Sum,
        ),
        Counter::SmThroughput => (
            "TriageCompute.sm__throughput.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
        Counter::TensorActive => (
            "TPC.TriageCompute.sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
        Counter::DramThroughput => (
            "FBSP.TriageCompute.dramc__throughput.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
        Counter::L2Throughput => (
            "LTS.TriageCompute.lts__throughput.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
        Counter::L2Hit => (
            "LTS.TriageCompute.lts__average_t_sector_hit_rate_realtime.pct",
            Percent,
        ),
        Counter::RegistersAllocated => (
            "TPC.TriageCompute.tpc__sm_rf_registers_allocated_shader_cs_realtime.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
        Counter::SharedAllocated => (
            "TPC.TriageCompute.tpc__l1tex_mem_shared_data_compute_bytes_allocated_realtime.avg.pct_of_peak_sustained_elapsed",
            Percent,
        ),
    }
}

/// Returns the names in order of importance: what does not fit in the pass is left out from the
/// end.
pub fn names(counters: &[Counter]) -> Vec<&'static str> {
    [ELAPSED_CYCLES]
        .into_iter()
        .chain(counters.iter().map(|&counter| metric(counter).0))
        .collect()
}

/// This struct holds samples with the names of their values.
pub struct Table {
    pub names: Vec<String>,
    pub samples: Vec<PmSample>,
    pub sms: u32,
}

impl Table {
    /// Returns one value per sample, in the counter's own unit. Returns `None` when the counter was
    /// not read.
    pub fn column(&self, counter: Counter) -> Option<Vec<f64>> {
        let place = |name| self.names.iter().position(|known| known == name);
        let (name, unit) = metric(counter);
        let own = place(name)?;
        let cycles = match unit {
            Unit::Percent => None,
            Unit::Sum => Some(place(ELAPSED_CYCLES)?),
        };
        let whole = |sample: &PmSample| {
            cycles.map_or(100.0, |cycles| sample.values[cycles] * f64::from(self.sms))
        };
        Some(
            self.samples
                .iter()
                .map(|sample| sample.values[own] / whole(sample))
                .collect(),
        )
    }

    pub fn seconds(&self) -> Vec<f64> {
        self.samples
            .iter()
            .map(|sample| sample.end_ns.saturating_sub(sample.start_ns) as f64 / 1e9)
            .collect()
    }

    /// The mean is weighted by time, and that of the hit rate by L2 traffic as well.
    pub fn mean(&self, counter: Counter) -> Option<f64> {
        let mut weights = self.seconds();
        if let (Counter::L2Hit, Some(traffic)) = (counter, self.column(Counter::L2Throughput)) {
            weights
                .iter_mut()
                .zip(traffic)
                .for_each(|(weight, traffic)| *weight *= traffic);
        }
        let mut weighted_sum = 0.0;
        let mut total_weight = 0.0;
        for (value, weight) in self
            .column(counter)?
            .into_iter()
            .zip(weights)
            .filter(|(value, weight)| (value * weight).is_finite())
        {
            weighted_sum += value * weight;
            total_weight += weight;
        }
        // Counters on different clocks can pass their peak by a little. More is for the store to refuse.
        (total_weight > 0.0)
            .then(|| weighted_sum / total_weight)
            .map(|value| {
                if value < 1.05 * counter.max_value() {
                    value.min(counter.max_value())
                } else {
                    value
                }
            })
    }
}
