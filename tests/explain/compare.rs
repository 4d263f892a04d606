use hopper_exporter::kernel::RowClass;

use crate::*;

/// Makes a second of decode in so many steps.
fn stepping(index: u32, steps: u64, rows: u64) -> Device {
    let mut device = gpu(index, DECODE);
    let trace = device.trace.get_or_insert_default();
    trace.sampled_seconds = 1.0;
    trace.step_rows = steps * rows;
    trace.steps.insert(RowClass::of(rows), steps);
    device
}

#[test]
fn a_slower_step_and_a_lost_view_both_show() {
    let mut before = stepping(0, 200, 8);
    before.views.insert(View::FragmentFill, 1.0);
    let before = Report::of(vec![before]);
    let after = Report::of(vec![stepping(3, 160, 8)]);
    insta::assert_snapshot!(explain(&[before.path(), after.path()]));
    let pair = &json(&[before.path(), after.path()])["gpus"][0];
    assert_eq!(
        [&pair["changes"][0]["before"], &pair["changes"][0]["after"]],
        [0.005, 0.00625]
    );
    assert_eq!(pair["similar_load"], true);
}

#[test]
fn a_different_load_is_pointed_out() {
    let [before, after] = [8, 32].map(|rows| Report::of(vec![stepping(0, 200, rows)]));
    assert!(explain(&[before.path(), after.path()]).contains("Compare at the same load"));
}

#[test]
fn gpus_pair_by_index_and_the_rest_are_named() {
    let before = Report::of(vec![gpu(0, DECODE), gpu(1, DECODE)]);
    let after = Report::of(vec![gpu(1, PREFILL), gpu(2, PREFILL)]);
    let output = json(&[before.path(), after.path()]);
    assert_eq!(
        output["gpus"][0]["state"],
        serde_json::json!({ "before": "memory_bound", "after": "compute_bound" })
    );
    assert_eq!(
        [
            &output["only_before"][0],
            &output["gpus"][0]["gpu"]["after"],
            &output["only_after"][0]
        ],
        ["0", "1", "2"]
    );
    assert!(error(&[before.path(), Report::of(Vec::new()).path()]).contains("no GPU in common"));
}
