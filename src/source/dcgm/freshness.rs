//! This module tells new values from those that the engine merely repeats. It compares a timestamp
//! only with the one before, since the engine's clock can step and need not be ours.

use std::collections::BTreeMap;

use crate::sample::{DeviceId, Field};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    New,
    /// The value was seen once before. The engine's rounds and ours drift past each other.
    Repeated,
    Stale,
}

/// This state outlives connections, or each new one would bring a frozen value back.
#[derive(Default)]
pub struct Freshness(BTreeMap<DeviceId, BTreeMap<Field, (i64, Age)>>);

impl Freshness {
    pub fn age(&mut self, device: &DeviceId, field: Field, stamp: i64) -> Age {
        let fields = self.0.entry(device.clone()).or_default();
        let age = match fields.get(&field) {
            Some(&(last, Age::New)) if last == stamp => Age::Repeated,
            Some(&(last, _)) if last == stamp => Age::Stale,
            _ => Age::New,
        };
        fields.insert(field, (stamp, age));
        age
    }

    pub fn retain(&mut self, known: impl Fn(&DeviceId) -> bool) {
        self.0.retain(|device, _| known(device));
    }
}

#[cfg(test)]
mod tests {
    use super::Age::*;
    use super::*;

    #[test]
    fn a_value_is_new_whenever_its_timestamp_moves_either_way() {
        let mut freshness = Freshness::default();
        let ages = [50, 50, 50, 50, 60, 7]
            .map(|stamp| freshness.age(&DeviceId::gpu("a"), Field::Power, stamp));
        assert_eq!(ages, [New, Repeated, Stale, Stale, New, New]);
    }
}
