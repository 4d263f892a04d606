//! This module ranks changes to the engine by the tokens per GPU-second that the step model gives them.

use serde::Serialize;

use super::change::{Change, Weights};
use super::step_model::{StepModel, graph_size};
use crate::kernel::Phase;
use crate::snapshot::Device;
use crate::view::View;

/// Wins are ranked in steps of this size, so that noise does not reorder two that are alike.
const RESOLUTION: f64 = 0.05;
const MAX_ROWS: u32 = 512;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// This is the share by which the generated tokens per GPU-second would grow.
    pub estimated_win: f64,
    pub change: String,
    /// This is vLLM's flag.
    pub flag: &'static str,
}

pub fn advice(device: &Device) -> Vec<Advice> {
    rank(device).unwrap_or_default()
}

fn rank(device: &Device) -> Option<Vec<Advice>> {
    let model = StepModel::of(device).ok()?;
    let trace = device.trace.as_ref()?;
    let decode = device.phases.get(&Phase::Decode)?;
    let share = decode.share?;
    let mut all = Vec::new();
    // `speedup` is that of decode. The prompts take as long as before.
    let mut add = |speedup: Option<f64>, change: String, flag| {
        let win = speedup.map(|speedup| 1.0 / (1.0 - share + share / speedup) - 1.0);
        all.extend(
            win.filter(|&win| win >= RESOLUTION)
                .map(|estimated_win| Advice {
                    estimated_win,
                    change,
                    flag,
                }),
        );
    };
    let speedup = |change| Some(model.step_seconds / model.predict(change).ok()?.step_seconds);
    let with_rows = |rows| {
        speedup(Change {
            rows: Some(rows),
            ..Change::default()
        })
    };

    if trace.by_phase[&Phase::Decode]
        .in_graphs
        .value()
        .is_some_and(|graphs| graphs < 0.5)
    {
        let gaps = decode.views.get(&View::KernelGap);
        add(
            gaps.map(|gaps| 1.0 / (1.0 - gaps))
                .filter(|speedup| speedup.is_finite()),
            "Run decode in CUDA graphs.".into(),
            "remove --enforce-eager",
        );
    }
    if let Some((real_rows, launched)) = decode.real_rows.zip(decode.rows) {
        let rows = (real_rows.round() as u32).clamp(1, MAX_ROWS);
        let doubled = graph_size(2 * rows).min(MAX_ROWS);
        add(
            with_rows(doubled).map(|speedup| speedup * f64::from(doubled) / real_rows),
            format!(
                "Decode {doubled} requests a step in place of {rows}: send each replica more traffic, or let it take more."
            ),
            "--max-num-seqs",
        );
        if launched > 1.5 * f64::from(graph_size(rows)) {
            let change = format!(
                "Capture finer graph sizes: {launched:.0} rows are launched for {rows} requests."
            );
            add(with_rows(rows), change, "--cudagraph-capture-sizes");
        }
    }
    let smaller = match Weights::of(trace)? {
        Weights::Bf16 => Some((
            Weights::Fp8,
            "Serve the weights in FP8.",
            "--quantization fp8",
        )),
        Weights::Fp8 => Some((Weights::Int4, "Serve a 4-bit checkpoint.", "--quantization")),
        Weights::Int4 => None,
    };
    if let Some((weights, change, flag)) = smaller {
        add(
            speedup(Change {
                weights: Some(weights),
                ..Change::default()
            }),
            change.into(),
            flag,
        );
    }
    all.sort_by_key(|advice| std::cmp::Reverse((advice.estimated_win / RESOLUTION) as u64));
    Some(all)
}
