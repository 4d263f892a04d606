//! This target fuzzes the reading of a kernel's name, mangled or not.

#![no_main]

use hopper_exporter::kernel::Identity;
use hopper_protocol::Kernel;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(Identity::of(&Kernel {
        name: String::from_utf8_lossy(bytes).into(),
        ..Kernel::default()
    }));
});
