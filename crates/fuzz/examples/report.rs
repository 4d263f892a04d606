//! This target fuzzes the parsing of an Nsight Compute export.

#![no_main]

use hopper_exporter::ncu::{Report, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(
        decode(bytes)
            .and_then(|text| Report::parse(&text))
            .map(|report| report.analyze()),
    );
});
