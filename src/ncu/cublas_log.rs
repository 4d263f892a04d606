//! This module reads the matmul calls in `CUBLASLT_LOG_LEVEL=2` output, which may be mixed with any
//! other.

use hopper_protocol::GemmCall;

use super::Error;

/// Returns each call with its line.
pub fn calls(log: &str) -> Result<Vec<(u64, GemmCall)>, Error> {
    let mut calls = Vec::new();
    for (line, text) in (1..).zip(log.split_inclusive('\n')) {
        // Higher log levels repeat each call under other tags.
        let Some((_, trace)) = text.split_once("[Trace][") else {
            continue;
        };
        if trace
            .split_once(']')
            .is_some_and(|(function, _)| !function.ends_with("Matmul"))
        {
            continue;
        }
        // `beta` comes after the algorithm, without which a call would read as having no split-K.
        let call = GemmCall::from_log_line(text).filter(|_| text.contains(" beta="));
        calls.push((line, call.ok_or(Error::LogLine { line })?));
    }
    Ok(calls)
}
