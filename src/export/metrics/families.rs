//! This module groups series into metric families, which the `prometheus` crate encodes.
//!
//! A snapshot holds finished values, so they go straight into the crate's data model, with no registry.

use std::collections::BTreeMap;
use std::fmt::Display;

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

/// The labels of a series keep the order in which they were added.
#[derive(Clone, Default)]
pub struct Labels(Vec<LabelPair>);

impl Labels {
    #[must_use]
    pub fn with(&self, name: &'static str, value: impl Display) -> Self {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.to_string());
        Self(self.0.iter().cloned().chain([pair]).collect())
    }

    /// An unknown value adds no label.
    #[must_use]
    pub fn with_known(&self, name: &'static str, value: Option<impl Display>) -> Self {
        value.map_or_else(|| self.clone(), |value| self.with(name, value))
    }
}

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Gauge,
    Counter,
}

/// Series may be added in any order. The text has their families sorted by name.
#[derive(Default)]
pub struct Families(BTreeMap<String, MetricFamily>);

impl Families {
    /// An unknown value adds no series. `help` is formatted once per family.
    pub fn add(
        &mut self,
        kind: Kind,
        name: &str,
        help: impl Display,
        labels: &Labels,
        value: impl Into<Option<f64>>,
    ) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        let mut metric = Metric::from_label(labels.0.clone());
        let metric_type = match kind {
            Kind::Gauge => {
                let mut gauge = Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Kind::Counter => {
                let mut counter = Counter::default();
                counter.set_value(value);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
        };
        self.push(metric_type, name, &help, metric);
    }

    pub fn gauge(
        &mut self,
        name: &str,
        help: impl Display,
        labels: &Labels,
        value: impl Into<Option<f64>>,
    ) {
        self.add(Kind::Gauge, name, help, labels, value);
    }

    pub fn counter(
        &mut self,
        name: &str,
        help: impl Display,
        labels: &Labels,
        value: impl Into<Option<f64>>,
    ) {
        self.add(Kind::Counter, name, help, labels, value);
    }

    /// `buckets` are upper bounds in order, each with the count that falls in it alone.
    pub fn histogram(
        &mut self,
        name: &str,
        help: &str,
        labels: &Labels,
        buckets: impl Iterator<Item = (f64, u64)>,
        sum: f64,
    ) {
        let mut count = 0_u64;
        let mut cumulative = Vec::new();
        for (bound, own) in buckets {
            count = count.saturating_add(own);
            // The encoder adds the `+Inf` bucket itself.
            if bound.is_finite() {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(bound);
                bucket.set_cumulative_count(count);
                cumulative.push(bucket);
            }
        }
        let mut histogram = Histogram::default();
        histogram.set_bucket(cumulative);
        histogram.set_sample_count(count);
        histogram.set_sample_sum(sum);
        let mut metric = Metric::from_label(labels.0.clone());
        metric.set_histogram(histogram);
        self.push(MetricType::HISTOGRAM, name, &help, metric);
    }

    pub fn into_text(self) -> String {
        let families: Vec<_> = self.0.into_values().collect();
        TextEncoder
            .encode_to_string(&families)
            .expect("each family has a name and a series")
    }

    fn push(&mut self, metric_type: MetricType, name: &str, help: &dyn Display, metric: Metric) {
        let family = self.0.entry(name.into()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.to_string());
            family.set_field_type(metric_type);
            family
        });
        family.mut_metric().push(metric);
    }
}
