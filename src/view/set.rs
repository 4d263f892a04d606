//! Views are weighted means, so that they add up over kernels, windows, processes and GPUs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::View;

/// A mean is weighted, and its weights are seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mean {
    pub numerator: f64,
    pub denominator: f64,
}

impl Mean {
    pub fn of(value: f64, weight: f64) -> Self {
        Self {
            numerator: value * weight,
            denominator: weight,
        }
    }

    pub fn value(self) -> Option<f64> {
        (self.denominator > 0.0).then(|| self.numerator / self.denominator)
    }
}

impl std::ops::AddAssign for Mean {
    fn add_assign(&mut self, other: Self) {
        self.numerator += other.numerator;
        self.denominator += other.denominator;
    }
}

/// A view that is not known has no entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Views(BTreeMap<View, Mean>);

impl Views {
    /// An unknown value, or one with no weight, adds nothing.
    pub fn add(&mut self, view: View, value: impl Into<Option<f64>>, weight: f64) {
        if let Some(value) = value
            .into()
            .filter(|value| value.is_finite() && weight > 0.0 && weight.is_finite())
        {
            *self.0.entry(view).or_default() += Mean::of(value, weight);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (view, mean) in other.iter() {
            *self.0.entry(view).or_default() += mean;
        }
    }

    pub fn get(&self, view: View) -> Option<f64> {
        self.mean(view)?.value()
    }

    pub fn mean(&self, view: View) -> Option<Mean> {
        self.0.get(&view).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (View, Mean)> + '_ {
        self.0.iter().map(|(&view, &mean)| (view, mean))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(View) -> bool) {
        self.0.retain(|&view, _| keep(view));
    }

    /// Returns the value of each known view.
    pub fn values(&self) -> BTreeMap<View, f64> {
        self.iter()
            .filter_map(|(view, mean)| Some((view, mean.value()?)))
            .collect()
    }
}
