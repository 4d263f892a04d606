//! This module computes views of a whole device, from GPM and from PM sampling.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use crate::sample::{Counter, Field};
use crate::view::description::Formula;
use crate::view::{View, Views};

/// With SMs active less than this, a share of their activity is noise: the GPU is idle.
const IDLE_BELOW: f64 = 0.002;

pub fn is_idle(views: &Views) -> bool {
    views
        .get(View::SmActive)
        .is_some_and(|active| active < IDLE_BELOW)
}

pub fn of_reading(values: &BTreeMap<Field, f64>, seconds: f64) -> Views {
    let value = |field| values.get(&field).copied();
    let mut views = Views::default();
    for view in View::iter() {
        if let Formula::Sampled(Some(field), _) = view.description().formula {
            views.add(view, value(field), seconds);
        }
    }
    if let Some(active) = value(Field::SmActive).filter(|&active| active >= IDLE_BELOW) {
        views.add(
            View::AchievedOccupancy,
            value(Field::SmOccupancy).map(|all| share(all, active)),
            active * seconds,
        );
    }
    views
}

pub fn of_counters(values: &BTreeMap<Counter, f64>, seconds: f64) -> Views {
    let value = |counter| values.get(&counter).copied();
    let mut views = Views::default();
    for view in View::iter() {
        if let Formula::Sampled(_, Some(counter)) = view.description().formula {
            views.add(view, value(counter), seconds);
        }
    }
    // An active SM holds at least one warp, so either counter can tell an idle GPU.
    if value(Counter::SmActive)
        .or(value(Counter::ResidentWarps))
        .is_none_or(|active| active < IDLE_BELOW)
    {
        return views;
    }
    views.add(
        View::L2Hit,
        value(Counter::L2Hit),
        value(Counter::L2Throughput).unwrap_or(1.0) * seconds,
    );
    if let Some(resident) = value(Counter::ResidentWarps) {
        for (view, stalled) in [
            (View::StallLongScoreboard, Counter::LongScoreboardWarps),
            (View::StallShortScoreboard, Counter::ShortScoreboardWarps),
        ] {
            views.add(
                view,
                value(stalled).map(|stalled| share(stalled, resident)),
                resident * seconds,
            );
        }
    }
    views
}

/// Returns achieved occupancy, from the device, over the traced kernels' own limit.
pub fn occupancy_of_limit(device: &Views, kernels: &Views) -> Views {
    let mut views = Views::default();
    if let (Some(achieved), Some(limit)) = (
        device.mean(View::AchievedOccupancy),
        kernels.get(View::TheoreticalOccupancy),
    ) {
        views.add(
            View::OccupancyOfLimit,
            achieved.value().map(|value| share(value, limit)),
            achieved.denominator,
        );
    }
    views
}

/// Part and whole come from different counters or moments, so their ratio can pass 1 by a little.
pub(super) fn share(part: f64, whole: f64) -> f64 {
    (part / whole).clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn occupancy_is_per_active_sm() {
        let device = of_reading(
            &[(Field::SmActive, 0.5), (Field::SmOccupancy, 0.0625)].into(),
            5.0,
        );
        assert_eq!(device.get(View::AchievedOccupancy), Some(0.125));
        let mut kernels = Views::default();
        kernels.add(View::TheoreticalOccupancy, 0.25, 1.0);
        assert_eq!(
            occupancy_of_limit(&device, &kernels).get(View::OccupancyOfLimit),
            Some(0.5)
        );
    }

    #[test]
    fn an_idle_gpu_has_no_shares() {
        let zeros = [
            Counter::SmActive,
            Counter::ResidentWarps,
            Counter::LongScoreboardWarps,
            Counter::L2Hit,
        ];
        let views = of_counters(&zeros.map(|counter| (counter, 0.0)).into(), 1.0);
        assert_eq!(views.values(), [(View::SmActive, 0.0)].into());
        let views = of_reading(
            &[(Field::SmActive, 0.0), (Field::SmOccupancy, 0.0)].into(),
            5.0,
        );
        assert_eq!(views.get(View::AchievedOccupancy), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn stall_shares_add_up_as_warp_cycles_do(windows in prop::collection::vec((0.1..64.0, 0.0..1.0, 0.1..2.0), 1..8)) {
            let mut all = Views::default();
            let mut stalled = 0.0;
            let mut resident = 0.0;
            for (warps, part, seconds) in windows {
                let values = [(Counter::ResidentWarps, warps), (Counter::LongScoreboardWarps, warps * part)];
                all.merge(&of_counters(&values.into(), seconds));
                stalled += warps * part * seconds;
                resident += warps * seconds;
            }
            prop_assert!((all.get(View::StallLongScoreboard).unwrap() - stalled / resident).abs() < 1e-9);
        }

        #[test]
        fn occupancy_stays_a_ratio(active in 0.0..=1.0, occupancy in 0.0..=1.0) {
            let views = of_reading(&[(Field::SmActive, active), (Field::SmOccupancy, occupancy)].into(), 5.0);
            prop_assert!(views.values().values().all(|value| (0.0..=1.0).contains(value)));
        }
    }
}
