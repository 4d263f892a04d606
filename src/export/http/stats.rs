//! This module defines the server's own metrics.

use prometheus::{IntCounterVec, IntGauge, Opts, Registry, TextEncoder};
use strum::IntoEnumIterator;

#[derive(Clone, Copy, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    Evicted,
    Timeout,
    Handshake,
    Unauthorized,
}

#[derive(Clone)]
pub struct Stats {
    registry: Registry,
    refused: IntCounterVec,
}

impl Stats {
    pub fn new() -> prometheus::Result<Self> {
        let help = "HTTP connections and requests that were cut off or refused (measured).";
        let refused =
            IntCounterVec::new(Opts::new("hopper_http_refused_total", help), &["reason"])?;
        for reason in Refusal::iter() {
            refused.with_label_values(&[<&str>::from(reason)]);
        }
        let registry = Registry::new();
        registry.register(Box::new(refused.clone()))?;
        Ok(Self { registry, refused })
    }

    /// Adds the gauge that says whether the web configuration file is in force.
    pub fn config_valid(&self) -> prometheus::Result<IntGauge> {
        let help =
            "1 when the web configuration file is in force, 0 when an earlier one is (measured).";
        let valid = IntGauge::new("hopper_http_config_valid", help)?;
        valid.set(1);
        self.registry.register(Box::new(valid.clone()))?;
        Ok(valid)
    }

    pub fn count(&self, reason: Refusal) {
        self.refused
            .with_label_values(&[<&str>::from(reason)])
            .inc();
    }

    pub fn text(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }
}
