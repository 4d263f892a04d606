//! This module writes a verdict's sentences.

use super::binding::{Binding, THROTTLING};
use super::facts::Facts;

/// Small shares keep a decimal, since 2.6% and 3% of a GPU differ by a seventh.
pub fn percent(share: f64) -> String {
    let decimals = usize::from((0.0005..0.0995).contains(&share));
    format!("{:.decimals$}%", share * 100.0 + 0.0)
}

pub fn summary(binding: Binding) -> &'static str {
    match binding {
        Binding::Nothing => "Next to no kernels run.",
        Binding::Slowdown => "Heat or the power brake holds the clocks down.",
        Binding::PowerLimit => "The power limit holds the clocks far below their usual level.",
        Binding::Gaps => "The GPU waits for the host to launch kernels.",
        Binding::Collectives => {
            "The GPU spends its time exchanging data with other GPUs, or waiting for them."
        }
        Binding::LikelyCollectives => {
            "Kernels that use few SMs run while NVLink carries data. They are most likely collectives."
        }
        Binding::Launches => {
            "The kernels are too small to fill the GPU, so their number sets the pace."
        }
        Binding::Bandwidth => "Moving weights and cache from DRAM sets the pace.",
        Binding::Latency => "Warps wait for memory, though DRAM has bandwidth to spare.",
        Binding::TensorCores => "The tensor cores set the pace.",
        Binding::OtherPipes => "Arithmetic outside the tensor cores sets the pace.",
    }
}

pub fn evidence(binding: Binding, facts: &Facts) -> Vec<String> {
    let say =
        |share: Option<f64>, text: &str| share.map(|share| text.replace("{}", &percent(share)));
    let throttling = |share: Option<f64>| share.filter(|&share| share >= THROTTLING);
    let smi = say(facts.utilization, "nvidia-smi reads {}.");
    let busy = say(facts.busy, "A kernel runs {} of the time.");
    let active = say(facts.sm_active, "The SMs hold warps {} of the time.");
    let dram = say(facts.dram, "DRAM runs at {} of its peak.");
    let tensor = say(facts.tensor, "The tensor cores are busy {} of the time.");
    let throughput = say(facts.sm_throughput, "SM throughput is {} of its peak.");
    let stalls = say(
        facts.long_scoreboard,
        "Warps spend {} of their cycles waiting for memory.",
    );
    let clock = say(facts.clock, "The SM clock is at {} of its maximum.");
    let capped = say(
        throttling(facts.power_capped),
        "The power limit holds the clocks down {} of the time.",
    );
    let slowed = say(
        throttling(facts.slowed),
        "Heat or the power brake holds them down {} of the time.",
    );
    let collectives = say(facts.collectives, "Collective kernels take {} of the time.");
    let nvlink = facts
        .nvlink_bytes_per_second
        .map(|rate| format!("NVLink sends {:.1} GB/s.", rate / 1e9));
    let chosen = match binding {
        Binding::Nothing => vec![busy, active],
        Binding::Slowdown | Binding::PowerLimit => vec![clock, slowed, capped],
        Binding::Gaps | Binding::Launches => vec![busy, active, dram, tensor],
        Binding::Collectives => vec![collectives, active, nvlink],
        Binding::LikelyCollectives => vec![busy, active, nvlink],
        Binding::Bandwidth | Binding::Latency => vec![dram, tensor, stalls],
        Binding::TensorCores => vec![tensor, dram, capped],
        Binding::OtherPipes => vec![throughput, tensor, dram],
    };
    [smi].into_iter().chain(chosen).flatten().collect()
}

pub fn notes(binding: Binding, facts: &Facts) -> Vec<String> {
    let note = match binding {
        Binding::Nothing => {
            "If a workload holds this GPU, send it traffic or release the GPU.".into()
        }
        Binding::Gaps => {
            "A server that waits for requests looks the same. If its queue is empty, it needs more \
                          traffic or fewer replicas."
                .into()
        }
        Binding::Launches if facts.collectives.is_none() => {
            "A rank that waits in a collective looks the same. The probe tells them apart.".into()
        }
        Binding::LikelyCollectives => {
            "Run the workload with the probe to time them. Look for a slow rank.".into()
        }
        Binding::Bandwidth => free_rows(facts),
        Binding::TensorCores if facts.power_capped.is_some_and(|share| share >= THROTTLING) => {
            "Dense GEMMs reach the power limit in healthy use, so this does not count as throttled."
                .into()
        }
        _ => return Vec::new(),
    };
    vec![note]
}

fn free_rows(facts: &Facts) -> String {
    let rows = facts
        .rows_per_step
        .map(|rows| format!(" (now {rows:.0})"))
        .unwrap_or_default();
    format!(
        "Better fill would not shorten the step, but more rows per step{rows} would be nearly free until the \
         tensor cores catch up with DRAM: only attention's reads grow with them. Batch more, or decode \
         speculatively."
    )
}
