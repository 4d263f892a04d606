//! This module checks the range of readings, and keeps running totals that survive a restart of the
//! driver.

use std::collections::BTreeMap;

use crate::sample::{Field, Reading};

/// This struct holds a reading, fit to be served.
pub struct Checked {
    pub fields: BTreeMap<Field, f64>,
    pub throttled: BTreeMap<Field, f64>,
    pub dropped: usize,
}

#[derive(Default)]
pub struct Totals(BTreeMap<Field, Total>);

#[derive(Clone, Copy)]
struct Total {
    raw: f64,
    served: f64,
    at: f64,
    /// This is its growth per second when it was last read.
    rate: Option<f64>,
}

impl Totals {
    pub fn check(&mut self, reading: &Reading, at: f64) -> Checked {
        let mut fields = reading.values.clone();
        fields.retain(|field, value| field.range().contains(value));
        let dropped = reading.values.len() - fields.len();
        let mut throttled = BTreeMap::new();
        for (&field, value) in fields.iter_mut().filter(|(field, _)| field.is_total()) {
            let total = self.advance(field, *value, at);
            *value = total.served;
            if let Some(rate) = total.rate.filter(|_| field.is_throttle_time()) {
                throttled.insert(field, rate.min(1.0));
            }
        }
        Checked {
            fields,
            throttled,
            dropped,
        }
    }

    /// A total that fell has restarted. It is served as it stood, and grows from there.
    fn advance(&mut self, field: Field, raw: f64, at: f64) -> Total {
        let total = match self.0.get(&field) {
            None => Total {
                raw,
                served: raw,
                at,
                rate: None,
            },
            Some(last) => {
                let growth = Some(raw - last.raw).filter(|&growth| growth >= 0.0);
                let rate = growth
                    .filter(|_| at > last.at)
                    .map(|growth| growth / (at - last.at));
                Total {
                    raw,
                    served: last.served + growth.unwrap_or(0.0),
                    at,
                    rate,
                }
            }
        };
        self.0.insert(field, total);
        total
    }
}
