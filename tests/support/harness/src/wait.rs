//! This module waits for a condition.

use std::time::{Duration, Instant};

/// This is long enough for a loaded machine. A passing test never waits for it.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until there is a value. Returns `None` when the wait times out.
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < WAIT_TIMEOUT {
        if let Some(value) = poll() {
            return Some(value);
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    None
}
