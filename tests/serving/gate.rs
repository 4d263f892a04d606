//! The rollout gate, on recordings of bad rollouts.

use crate::explain;

fn gate(before: &str, after: &str, limit: &str) -> (Option<i32>, String) {
    let output = explain(&[before, after], &["--max-slowdown", limit]);
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_bad_rollout_fails_and_is_told_where_the_time_went() {
    for (rollout, place) in [("no-graphs", "in gaps"), ("coarse-graphs", "in gate_up")] {
        let (status, text) = gate(
            "llama-int4-decode-9",
            &format!("llama-int4-{rollout}-decode-9"),
            "5%",
        );
        assert_eq!(status, Some(3), "{text}");
        let first = text
            .lines()
            .skip_while(|line| !line.contains("at the same rows"))
            .nth(1);
        assert!(first.unwrap().ends_with(place), "{text}");
    }
}

#[test]
fn the_same_a_faster_or_a_slightly_slower_step_passes() {
    for (before, after, limit) in [
        ("llama-fp8-chat", "llama-fp8-chat", "0%"),
        ("llama-decode-9", "llama-fp8-decode-9", "5%"),
        (
            "llama-int4-decode-9",
            "llama-int4-coarse-graphs-decode-9",
            " 20 % ",
        ),
        ("restarts/llama-first", "restarts/llama-second", "5%"),
        (
            "restarts/qwen-small-first",
            "restarts/qwen-small-second",
            "12%",
        ),
        (
            "restarts/llama-longer-contexts",
            "restarts/llama-first",
            "5%",
        ),
        // These two are different processes on different machines, with a longer context in the second.
        ("llama-decode-9", "cupti/h200-llama-decode-9", "6%"),
    ] {
        let (status, text) = gate(before, after, limit);
        assert!(status == Some(0) && text.contains("Gate: passed"), "{text}");
    }
}

#[test]
fn at_another_load_it_cannot_tell() {
    let (status, text) = gate("llama-decode-1", "llama-decode-32", "5%");
    assert!(
        status == Some(1) && text.contains("cannot tell: most decode steps have no counterpart"),
        "{text}"
    );
}

#[test]
fn it_cannot_tell_what_the_host_or_the_contexts_may_have_done() {
    for (before, after, limit, reason) in [
        (
            "qwen-small-first",
            "qwen-small-second",
            "5%",
            "the host sets the pace",
        ),
        (
            "llama-first",
            "llama-longer-contexts",
            "5%",
            "length changed by +118%",
        ),
        // The second server is 3% slower, and its shorter contexts hide that.
        (
            "llama-longer-contexts",
            "llama-second",
            "0%",
            "length changed by -54%",
        ),
    ] {
        let [before, after] = [before, after].map(|name| format!("restarts/{name}"));
        let (status, text) = gate(&before, &after, limit);
        assert!(status == Some(1) && text.contains(reason), "{text}");
    }
}

#[test]
fn longer_contexts_do_not_excuse_other_roles() {
    let (status, text) = gate("llama-fp8-decode-9", "restarts/llama-longer-contexts", "5%");
    assert_eq!(status, Some(3), "{text}");
}

#[test]
fn a_limit_needs_its_percent_sign() {
    let (status, text) = gate("llama-decode-1", "llama-decode-1", "0.05");
    assert!(status == Some(2) && text.contains("such as 5%"), "{text}");
}

#[test]
fn the_second_gpu_is_named_apart() {
    let names = ["llama-decode-9"; 2];
    let output = explain(
        &names,
        &["--gpu", "0", "--after-gpu", "3", "--max-slowdown", "5%"],
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("there is no GPU `3`"));
    assert!(
        explain(
            &names,
            &["--gpu", "0", "--after-gpu", "0", "--max-slowdown", "5%"]
        )
        .status
        .success()
    );
}
