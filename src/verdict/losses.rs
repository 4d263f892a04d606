//! This module estimates what each fix could win. This is a model: it gives an upper bound for one
//! fix made alone.

use super::binding::{Binding, THROTTLING};
use super::change::Weights;
use super::facts::Facts;
use super::text::percent;
use crate::snapshot::{Cause, Loss, State};

/// This is the share of a peak that the best kernels are assumed to reach.
const REACHABLE_PEAK_SHARE: f64 = 0.9;
const MIN_WIN: f64 = 0.02;

pub fn rank(binding: Binding, facts: &Facts) -> Vec<Loss> {
    if binding == Binding::Nothing {
        return Vec::new();
    }
    let step = Step { binding, facts };
    let all = [
        Step::gaps,
        Step::collectives,
        Step::clocks,
        Step::empty_sms,
        Step::bytes,
    ]
    .into_iter()
    .chain([Step::precision, Step::padding, Step::unfused]);
    let mut losses: Vec<_> = all
        .filter_map(|loss| loss(&step))
        .filter(|loss| loss.estimated_win >= MIN_WIN)
        .collect();
    losses.sort_by(|one, other| other.estimated_win.total_cmp(&one.estimated_win));
    losses
}

struct Step<'a> {
    binding: Binding,
    facts: &'a Facts,
}

fn loss(cause: Cause, win: f64, finding: String, remedy: &str) -> Option<Loss> {
    Some(Loss {
        cause,
        estimated_win: win.clamp(0.0, 1.0),
        finding,
        remedy: remedy.into(),
    })
}

impl Step<'_> {
    /// Returns the share of time in kernels other than collectives.
    fn work(&self) -> f64 {
        (self.facts.busy.unwrap_or(1.0) - self.facts.collectives.unwrap_or(0.0)).max(0.0)
    }

    /// Returns how much shorter the kernels could get before a unit with this load held them up.
    fn headroom(&self, load: Option<f64>) -> f64 {
        self.work() - load.unwrap_or(0.0) / REACHABLE_PEAK_SHARE
    }

    /// While the GPU waits for the host, a shorter kernel only makes the next gap longer.
    fn kernel_loss(&self, cause: Cause, win: f64, finding: String, remedy: &str) -> Option<Loss> {
        loss(cause, win.min(self.work()), finding, remedy).filter(|_| self.binding != Binding::Gaps)
    }

    fn gaps(&self) -> Option<Loss> {
        let gap = self.facts.gap()?;
        let remedy = match self.facts.uses_graphs {
            Some(true) => {
                "Overlap scheduling and sampling with the GPU's work, or give the engine a faster CPU."
            }
            Some(false) => {
                "Use CUDA graphs, and overlap scheduling and sampling with the GPU's work."
            }
            None => {
                "Use CUDA graphs if they are off, and overlap scheduling and sampling with the GPU's work."
            }
        };
        loss(
            Cause::Gaps,
            gap,
            format!("No kernel runs {} of the time.", percent(gap)),
            remedy,
        )
    }

    fn collectives(&self) -> Option<Loss> {
        let share = self.facts.collectives?;
        let finding = format!(
            "Collective kernels take {} of the time, waits included.",
            percent(share)
        );
        let remedy = "Look for a slow rank, check that the ranks use NVLink, or lower the tensor parallelism.";
        loss(Cause::Collectives, share, finding, remedy)
    }

    fn clocks(&self) -> Option<Loss> {
        let remedy = if self.facts.slowed.is_some_and(|share| share >= THROTTLING) {
            "Check the cooling and the power supply."
        } else if self.facts.power_capped? >= THROTTLING {
            "Raise the power limit (nvidia-smi -pl) if it is below the board's maximum."
        } else {
            return None;
        };
        let clock = self.facts.clock?;
        let win = (self.work() * (1.0 - clock)).min(self.headroom(self.facts.dram));
        let finding = format!("The SM clock is held at {} of its maximum.", percent(clock));
        self.kernel_loss(Cause::Clocks, win, finding, remedy)
    }

    fn empty_sms(&self) -> Option<Loss> {
        let filled = self.facts.sm_active? / self.facts.busy.filter(|&busy| busy > 0.0)?;
        let room = self
            .headroom(self.facts.dram)
            .min(self.headroom(self.facts.tensor));
        let waves = self
            .facts
            .wave_efficiency
            .map(|waves| format!("; wave efficiency is {}", percent(waves)));
        let finding = format!(
            "While a kernel runs, {} of the SMs are empty{}.",
            percent(1.0 - filled),
            waves.unwrap_or_default()
        );
        let remedy = "Spread each kernel over all SMs with split-K or smaller tiles, and fuse short kernels.";
        self.kernel_loss(
            Cause::EmptySms,
            (self.work() * (1.0 - filled)).min(room),
            finding,
            remedy,
        )
        .filter(|_| self.binding != Binding::LikelyCollectives)
    }

    fn bytes(&self) -> Option<Loss> {
        let dram = self.facts.dram?;
        let tensor = self.facts.tensor?;
        let win = (dram / REACHABLE_PEAK_SHARE / 2.0).min(self.headroom(Some(tensor)));
        let finding = format!("DRAM runs at {} of its peak.", percent(dram));
        let remedy = match self.facts.weights {
            Some(Weights::Int4) => return None,
            Some(Weights::Fp8) => {
                "Halve the bytes: serve 4-bit weights, and keep the KV cache in FP8."
            }
            _ => {
                "Halve the bytes: quantize the weights and the KV cache (BF16 to FP8, or FP8 to 4 bits)."
            }
        };
        self.kernel_loss(Cause::Bytes, win, finding, remedy)
            .filter(|_| dram >= tensor)
    }

    fn precision(&self) -> Option<Loss> {
        let dram = self.facts.dram?;
        let tensor = self.facts.tensor?;
        let finding = format!("The tensor cores are busy {} of the time.", percent(tensor));
        let remedy = "If the GEMMs are BF16 or FP16, run them in FP8, at twice the rate. Cache shared prefixes.";
        self.kernel_loss(Cause::Precision, tensor / 2.0, finding, remedy)
            .filter(|_| tensor > dram && self.facts.weights != Some(Weights::Fp8))
    }

    /// Where memory binds, the padded multiplications hide behind the loads.
    fn padding(&self) -> Option<Loss> {
        let fill = self
            .facts
            .fill
            .filter(|_| self.binding.state() != State::MemoryBound)?;
        let win = (self.facts.tensor? * (1.0 - fill)).min(self.headroom(self.facts.dram));
        let finding = format!(
            "{} of the tensor operations multiply padding.",
            percent(1.0 - fill)
        );
        let remedy = "Batch to a multiple of the tile, or use kernels that put the tokens on N.";
        self.kernel_loss(Cause::Padding, win, finding, remedy)
    }

    fn unfused(&self) -> Option<Loss> {
        let share = self.facts.glue?;
        let finding = format!(
            "Norms and elementwise kernels take {} of the time.",
            percent(share)
        );
        let remedy =
            "Fuse them into their neighbours, with torch.compile or the engine's fused operators.";
        self.kernel_loss(Cause::Unfused, share, finding, remedy)
    }
}
