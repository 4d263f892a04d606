//! These tests hold public Rust items to what programs may rely on, where a harmless edit could break it.

use std::panic::{RefUnwindSafe, UnwindSafe};

use hopper_exporter::source::Context;
use hopper_exporter::view::View;

#[test]
fn a_new_view_comes_after_the_released_ones() {
    assert_eq!(View::RoleKnown as usize, 26);
}

// This does not compile if a source's context cannot be used inside `catch_unwind`.
const _: fn(Context) -> Box<dyn UnwindSafe + RefUnwindSafe> = |context| Box::new(context);
