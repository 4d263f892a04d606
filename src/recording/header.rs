//! The first line of a recording names its format and its periods.

use serde::{Deserialize, Serialize};

use crate::sample::Periods;

pub const FORMAT: &str = "hopper-exporter recording";

/// Raise it only with a migration in the reader. `recordings/` keeps files of each version for the tests.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    format: String,
    version: u32,
    /// This release of the exporter wrote the recording.
    exporter: String,
    pub periods: Periods,
}

impl Header {
    pub fn new(periods: Periods) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            exporter: env!("CARGO_PKG_VERSION").into(),
            periods,
        }
    }
}
