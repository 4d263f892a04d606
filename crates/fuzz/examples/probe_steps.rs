//! This target changes the numbers in a step report and keeps its syntax, so that most inputs reach
//! the analysis.

#![no_main]

use std::sync::LazyLock;

use serde_json::Value;

static REPORT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../seeds/steps.json")).unwrap());

fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Number(_) => vec![value],
        Value::Array(list) => list.iter_mut().flat_map(numbers).collect(),
        Value::Object(map) => map.values_mut().flat_map(numbers).collect(),
        _ => Vec::new(),
    }
}

// An edit is a place, a number, and a shift that makes numbers of every size as likely.
libfuzzer_sys::fuzz_target!(|edits: Vec<(u16, u64, u8)>| {
    let mut report = REPORT.clone();
    let mut numbers = numbers(&mut report);
    for (place, number, shift) in edits {
        let place = usize::from(place) % numbers.len();
        *numbers[place] = (number >> (shift % 64)).into();
    }
    hopper_fuzz::serve_probe_line(&serde_json::to_vec(&report).unwrap());
});
