//! This target plays a recording through the store to its metrics.

#![no_main]

use std::io::Cursor;

use hopper_exporter::export::metrics;
use hopper_exporter::recording::Reader;
use hopper_exporter::store::Store;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(reader) = Reader::new(String::new(), Cursor::new(bytes.to_vec())) else {
        return;
    };
    let mut store = Store::new(reader.periods(), true);
    let mut end = 0.0;
    for sample in reader.flatten() {
        store.apply(&sample);
        end = sample.at;
    }
    assert!(!metrics::text(&store.snapshot(end)).is_empty());
});
