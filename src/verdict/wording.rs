//! This module puts a binding into words, with its evidence and its losses.

use super::binding::Binding;
use super::facts::Facts;
use super::{losses, text};
use crate::snapshot::Verdict;

pub fn verdict(binding: Binding, facts: &Facts) -> Verdict {
    Verdict {
        state: binding.state(),
        summary: text::summary(binding).into(),
        evidence: text::evidence(binding, facts),
        losses: losses::rank(binding, facts),
        notes: text::notes(binding, facts),
    }
}
