//! Recordings with no adapter, beside the engines' own figures. A value is right, or it is absent.

use hopper_exporter::kernel::Phase;
use hopper_exporter::snapshot::{Device, StepsFrom};
use hopper_exporter::view::View;

use hopper_exporter::step::of_steps;
use hopper_protocol::StepKind;

use crate::{assert_near, data, gpu, reports};

fn recorded(name: &str) -> Device {
    gpu(&data(&format!("engines/{name}.jsonl.gz")))
}

#[test]
fn the_sequences_that_pad_sglangs_graph_are_no_real_rows() {
    let device = recorded("sglang-llama-decode-9");
    let decode = &device.phases[&Phase::Decode];
    assert_near(decode.real_rows, 9.0, 0.01);
    assert_near(decode.views[&View::GraphPadding], 0.25, 0.001);
    assert_eq!(device.engines[0].steps_from, StepsFrom::Launches);
}

#[test]
fn the_rows_routed_to_experts_are_not_a_steps_rows() {
    let device = recorded("vllm36-deepseek-mla-chat-48");
    assert_near(device.phases[&Phase::Prefill].rows, 993.3, 30.0);
}

#[test]
fn drafts_are_no_prefill() {
    let phases = recorded("vllm26-llama-ngram-decode-9").phases;
    assert_eq!(phases.keys().collect::<Vec<_>>(), [&Phase::Decode]);
}

#[test]
fn tokens_are_absent_with_drafts_chunks_and_ranks() {
    for name in ["ngram-decode-9", "long-8", "tp2-decode-9"] {
        let device = recorded(&format!("vllm26-llama-{name}"));
        assert_eq!(device.trace.unwrap().tokens_per_second, None, "{name}");
    }
}

#[test]
fn eager_prefills_that_no_grid_tells_apart_have_the_mean_rows_of_the_timed_ones() {
    let mut report = reports("qwen-moe-steps")
        .into_iter()
        .find(|report| report.kinds.iter().any(is_prefill))
        .unwrap();
    report.kinds.retain(is_prefill);
    report.kinds.truncate(1);
    let kind = &mut report.kinds[0];
    let rows = kind.rows.take().unwrap();
    // A second timed step has GEMMs of three times the rows.
    let mut larger = report.kernels.clone();
    let calls = larger.iter_mut().filter_map(|kernel| kernel.gemm.as_mut());
    calls
        .filter(|call| call.n == u64::from(rows))
        .for_each(|call| call.n *= 3);
    let mut second = kind.timed[0].clone();
    second
        .iter_mut()
        .for_each(|launch| launch.kernel += larger.len() as u32);
    kind.timed = vec![kind.timed.swap_remove(0), second];
    (kind.count, kind.requests) = (2, None);
    kind.details.clear();
    report.kernels.extend(larger);
    let prefill = &of_steps(&report).totals.by_phase[&Phase::Prefill];
    assert_near(prefill.rows.value(), 2.0 * f64::from(rows), 0.01);
}

fn is_prefill(kind: &StepKind) -> bool {
    kind.rows == Some(700) && !kind.timed.is_empty()
}
