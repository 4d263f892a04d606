//! This target fuzzes the parsing of a line from a probe.

#![no_main]

use hopper_exporter::view::measured::range::of_range;
use hopper_exporter::view::of_trace;
use hopper_protocol::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match serde_json::from_slice(bytes) {
        Ok(Message::Trace(window)) => {
            let views = of_trace(&window).totals.all.views.values();
            assert!(views.values().all(|value| (0.0..=1.0 + 1e-9).contains(value)), "{views:?}");
        }
        Ok(Message::Range(window)) => drop(of_range(&window)),
        _ => {}
    }
});
