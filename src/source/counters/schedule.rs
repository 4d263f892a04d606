//! This module decides when a GPU's next window is due.

use std::ops::Range;
use std::time::Instant;

use super::supervise::Outcome;
use crate::sample::{Health, Periods};
use crate::settings::Counters;
use crate::source::jitter::jittered;

/// After failures in a row the wait doubles, up to this many periods.
const MAX_BACKOFF: u32 = 8;
/// This is the SM activity from which a GPU has work. An engine's health checks stay below it.
const MIN_BUSY_SM_ACTIVE: f64 = 0.02;

pub struct Schedule {
    pub due: Instant,
    pub roles_due: Instant,
    backoff: u32,
    /// After a window that found no work, work may bring the next one forward from this time on.
    early: Option<Instant>,
    seen_work: bool,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self {
            due: now,
            roles_due: now,
            backoff: 1,
            early: None,
            seen_work: false,
        }
    }

    /// A daemon that starts before its workload need not show it a whole period late. This happens
    /// once, since windows that keep following work would cost more and bias the means.
    pub fn follow(&mut self, sm_active: Option<f64>, now: Instant) {
        if has_work(sm_active) == Some(true) && self.early.take_if(|early| *early <= now).is_some()
        {
            self.due = self.due.min(now);
            self.seen_work = true;
        }
    }

    pub fn end(&mut self, outcome: &Outcome, settings: &Counters, ran: Range<Instant>) {
        let broken = matches!(outcome.health, Health::Broken { .. });
        self.backoff = if broken {
            (self.backoff * 2).min(MAX_BACKOFF)
        } else {
            1
        };
        let cooldown = outcome.held.mul_f64(Periods::REST_PER_HOLD);
        self.due = ran.end + jittered((settings.period * self.backoff).max(cooldown));
        if outcome.took_roles {
            self.roles_due = ran.start + jittered(settings.role_period);
        }
        let found = has_work(outcome.sm_active);
        self.seen_work |= found == Some(true);
        self.early = (found.is_some() && !self.seen_work && !broken).then_some(ran.end + cooldown);
    }
}

fn has_work(sm_active: Option<f64>) -> Option<bool> {
    sm_active
        .filter(|active| (0.0..=1.0).contains(active))
        .map(|active| active >= MIN_BUSY_SM_ACTIVE)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::settings::Settings;

    /// Returns the second of each window in ten minutes. Each holds the counters for a second.
    fn windows(
        health: &Health,
        read: impl Fn(u64) -> f64,
        sampled: impl Fn(u64) -> f64,
    ) -> Vec<u64> {
        let start = Instant::now();
        let settings = Settings::default().counters;
        let mut schedule = Schedule::new(start);
        fastrand::seed(1);
        let runs = |&second: &u64| {
            let now = start + Duration::from_secs(second);
            schedule.follow(Some(read(second)), now);
            let due = schedule.due <= now;
            if due {
                let held = Duration::from_secs(1);
                let sm_active = Some(sampled(second));
                schedule.end(
                    &Outcome {
                        held,
                        sm_active,
                        ..health.clone().into()
                    },
                    &settings,
                    now..now,
                );
            }
            due
        };
        (0..600).filter(runs).collect()
    }

    fn are_apart(seconds: &[u64], min: u64) -> bool {
        seconds.len() > 1 && seconds.windows(2).all(|pair| pair[1] - pair[0] >= min)
    }

    #[test]
    fn the_first_work_brings_a_window_forward_once_the_counters_have_rested() {
        for (work_from, second_window) in [(40, 40), (2, 12)] {
            let load = |second| if second >= work_from { 0.6 } else { 0.0 };
            let seconds = windows(&Health::Up, load, load);
            assert!(
                seconds[..2] == [0, second_window] && are_apart(&seconds[1..], 96),
                "{seconds:?}"
            );
        }
    }

    #[test]
    fn work_that_every_window_misses_gets_one_early_window() {
        let seconds = windows(&Health::Up, |_| 0.1, |_| 0.0);
        assert!(
            seconds[..2] == [0, 12] && are_apart(&seconds[1..], 96),
            "{seconds:?}"
        );
    }

    #[test]
    fn steady_work_idleness_and_sentinels_keep_the_period() {
        for (read, sampled) in [(0.6, 0.6), (0.0, 0.0), (1e30, 0.0)] {
            assert!(are_apart(&windows(&Health::Up, |_| read, |_| sampled), 96));
        }
    }

    #[test]
    fn work_does_not_cut_a_back_off_short() {
        assert!(are_apart(
            &windows(&Health::broken("", ""), |_| 0.6, |_| 0.0),
            192
        ));
    }
}
