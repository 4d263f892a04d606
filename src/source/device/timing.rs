//! This module decides when to read, when to try again, and when a call is late.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::source::Gate;

/// What changes rarely, such as ECC counts and the MIG layout, is read once in this many rounds.
pub const SLOW_ROUNDS: u32 = 6;

/// GPM and utilization cover different spans, so they can disagree once as work starts or ends. The
/// library is reopened when they do in this many rounds in a row.
pub const FROZEN_ROUNDS: u32 = 2;

/// Returns how long a round may take before it counts as hung.
pub fn round_timeout(interval: Duration) -> Duration {
    (interval * 2).max(Duration::from_secs(2))
}

/// Runs `work` here, and `late` on another thread if `work` outlasts `timeout`. A call into the driver
/// cannot be cancelled, so reporting it is all there is to do.
pub fn with_watchdog<T>(
    timeout: Duration,
    late: impl FnOnce() + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                late();
            }
        });
        let _working = working;
        work()
    })
}

/// A ticker starts rounds at a fixed rate. Missed ones are skipped, not made up for.
pub struct Ticker {
    interval: Duration,
    next: Instant,
}

impl Ticker {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            next: Instant::now(),
        }
    }

    /// Waits for the next round, which at first is now. Returns false at a pause or a stop.
    pub fn wait(&mut self, gate: &Gate) -> bool {
        let now = Instant::now();
        let due = self.next.max(now);
        self.next = due + self.interval;
        gate.sleep(due - now)
    }
}

/// A backoff spaces out attempts: each waits twice as many rounds as the last, until a quiet spell.
#[derive(Default)]
pub struct Backoff {
    wait: u32,
    waited: u32,
}

impl Backoff {
    const MAX_WAIT: u32 = 64;

    /// Call once a round. Returns true when an attempt is `wanted` and due; it is due after
    /// `max_wait` rounds at the latest.
    pub fn due(&mut self, wanted: bool, max_wait: u32) -> bool {
        self.waited = self.waited.saturating_add(1);
        if self.waited > 2 * Self::MAX_WAIT {
            self.wait = 0;
        }
        let due = wanted && self.waited >= self.wait.min(max_wait);
        if due {
            *self = Self {
                wait: (self.wait * 2).clamp(2, Self::MAX_WAIT),
                waited: 0,
            };
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempts(backoff: &mut Backoff, rounds: u32, max_wait: u32) -> Vec<u32> {
        (0..rounds)
            .filter(|_| backoff.due(true, max_wait))
            .collect()
    }

    #[test]
    fn attempts_thin_out_and_a_quiet_spell_forgives() {
        let mut backoff = Backoff::default();
        assert_eq!(
            attempts(&mut backoff, 200, u32::MAX),
            [0, 2, 6, 14, 30, 62, 126, 190]
        );
        assert!((0..130).all(|_| !backoff.due(false, u32::MAX)));
        assert_eq!(attempts(&mut backoff, 16, 4), [0, 2, 6, 10, 14]);
    }

    #[test]
    fn only_late_work_is_reported() {
        let (report, reported) = mpsc::channel();
        with_watchdog(
            Duration::from_secs(600),
            || report.send("early").unwrap(),
            || (),
        );
        let first = with_watchdog(
            Duration::ZERO,
            || report.send("late").unwrap(),
            || reported.recv().unwrap(),
        );
        assert_eq!(first, "late");
    }
}
