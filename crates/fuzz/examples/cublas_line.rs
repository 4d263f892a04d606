//! This target fuzzes the parsing of a line of cuBLASLt's log.

#![no_main]

use hopper_protocol::GemmCall;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(call) = GemmCall::from_log_line(&String::from_utf8_lossy(bytes)) {
        assert!(call.m > 0 && call.n > 0 && call.k > 0 && call.splits > 0);
    }
});
