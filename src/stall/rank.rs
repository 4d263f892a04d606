//! Which processes wait for each other, and which of them is behind.

use hopper_protocol::{Evidence, Parallel, StepLog};

use crate::sample::Sender;

/// A probe that waits for timed steps to end sends its log up to this much later.
pub const LATE_SECONDS: f64 = 2.0;

#[derive(Clone)]
pub struct Rank {
    /// A tenant chooses its replica's number, and not its pod.
    replica: (Option<String>, u32),
    pub number: u32,
    pub is_alone: bool,
    ranks: u32,
}

impl Rank {
    pub fn of(from: &Sender, log: &StepLog) -> Self {
        Self {
            replica: (from.pod_uid.clone(), log.replica),
            number: log.rank,
            is_alone: log.ranks <= 1,
            ranks: log.ranks,
        }
    }

    pub fn pod_uid(&self) -> Option<&String> {
        self.replica.0.as_ref()
    }

    pub fn works_with(&self, other: &Self) -> bool {
        !self.is_alone && self.number != other.number && self.replica == other.replica
    }

    /// Says whether the two run each step at the same time, which stages and data-parallel groups do not.
    pub fn is_in_step_with(&self, other: &Self, parallel: &Parallel) -> bool {
        let groups = parallel.pipeline.saturating_mul(parallel.data).max(1);
        let size = (self.ranks / groups).max(1);
        self.works_with(other) && self.number / size == other.number / size
    }
}

/// How far a rank had come when it was held up.
#[derive(Clone, Copy)]
pub struct Progress {
    step: u64,
    launches: Option<u64>,
}

impl Progress {
    pub fn of(evidence: &Evidence) -> Self {
        Self {
            step: evidence.number,
            launches: evidence.launches,
        }
    }

    pub fn is_behind(self, other: Self) -> bool {
        let launches = self.launches.zip(other.launches);
        self.step < other.step
            || self.step == other.step && launches.is_some_and(|(own, others)| own < others)
    }
}
