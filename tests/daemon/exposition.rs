//! These tests cover the values that the text format leaves out.

use hopper_exporter::export::metrics::{Families, Labels};

#[test]
fn an_unknown_value_leaves_no_trace() {
    let mut out = Families::default();
    for value in [
        None,
        Some(f64::NAN),
        Some(f64::INFINITY),
        Some(f64::NEG_INFINITY),
    ] {
        out.gauge("level", "help", &Labels::default(), value);
    }
    assert_eq!(out.into_text(), "");
}
