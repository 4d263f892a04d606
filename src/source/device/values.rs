//! This module defines units, and the checks that only a source can make on its values.

use std::collections::BTreeMap;

use crate::sample::Field;

pub type Values = BTreeMap<Field, f64>;

/// This enum says what a library counts in.
#[derive(Clone, Copy)]
pub enum Unit {
    Nano,
    Milli,
    Percent,
    Base,
    Mega,
    Mebi,
}

impl Unit {
    pub fn to_base(self, raw: f64) -> f64 {
        match self {
            Self::Nano => raw / 1e9,
            Self::Milli => raw / 1e3,
            Self::Percent => raw / 100.0,
            Self::Base => raw,
            Self::Mega => raw * 1e6,
            Self::Mebi => raw * 1024.0 * 1024.0,
        }
    }
}

/// Returns whether the field is one of GPM's ratios.
pub fn is_activity(field: Field) -> bool {
    use Field::*;
    matches!(
        field,
        EngineActive | SmActive | SmOccupancy | TensorActive | DramActive
    )
}

fn is_link(field: Field) -> bool {
    use Field::*;
    matches!(
        field,
        PcieTransmit | PcieReceive | NvlinkTransmit | NvlinkReceive
    )
}

/// Takes GPM's rounding off a ratio. Anything further out is left for the store to drop and count.
pub fn trimmed(field: Field, value: f64) -> f64 {
    if is_activity(field) && (1.0..=1.02).contains(&value) {
        1.0
    } else {
        value
    }
}

/// Drops GPM's values if they are all zero. An XID can stop a GPU's counters, which then read as an
/// idle GPU's do.
pub fn drop_gpm_if_zero(values: &mut Values) {
    let is_gpm = |field| is_activity(field) || is_link(field);
    let activity_known = values.keys().any(|&field| is_activity(field));
    let telling = |field| {
        if activity_known {
            is_activity(field)
        } else {
            is_link(field)
        }
    };
    if values
        .iter()
        .all(|(&field, &value)| !telling(field) || value == 0.0)
    {
        values.retain(|&field, _| !is_gpm(field));
    }
}

/// Drops GPM's values, and returns true, if they are all zero though the driver saw kernels run. The
/// counters can stop with no XID to say so.
pub fn drop_frozen_gpm(values: &mut Values) -> bool {
    let has_activity = |values: &Values| values.keys().any(|&field| is_activity(field));
    let is_busy = values
        .get(&Field::Utilization)
        .is_some_and(|&share| share > 0.0 && share <= 1.0);
    if !is_busy || !has_activity(values) {
        return false;
    }
    drop_gpm_if_zero(values);
    !has_activity(values)
}
