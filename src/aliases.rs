//! These methods keep their earlier public names working. The crate itself does not use them.

use crate::kernel::RowClass;
use crate::sample::{Counter, Health, Periods};

#[doc(hidden)]
impl Periods {
    pub fn reading_life(&self) -> f64 {
        self.reading_ttl()
    }

    pub fn counters_life(&self, held_seconds: f64) -> f64 {
        self.counters_ttl(held_seconds)
    }

    pub fn roles_life(&self) -> f64 {
        self.roles_ttl()
    }

    pub fn trace_life(&self) -> f64 {
        self.trace_ttl()
    }

    pub fn range_life(&self) -> f64 {
        self.range_ttl()
    }
}

#[doc(hidden)]
impl Counter {
    pub fn most(self) -> f64 {
        self.max_value()
    }
}

#[doc(hidden)]
impl Health {
    pub fn trouble(&self) -> Option<(&str, &str)> {
        self.problem()
    }
}

#[doc(hidden)]
impl RowClass {
    pub fn most(self) -> Option<u64> {
        self.max_rows()
    }
}
