//! This module parses a scrape.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

pub struct Scrape {
    pub text: String,
    pub series: Vec<Series>,
}

impl Scrape {
    /// Panics on a duplicated series or a value that is not a number, so every test checks for both.
    pub fn parse(text: String) -> Self {
        let series: Vec<_> = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(parse_line)
            .collect();
        let mut seen = BTreeSet::new();
        for one in &series {
            assert!(seen.insert((&one.name, &one.labels)), "duplicated: {one:?}");
            assert!(one.value.is_finite(), "not a number: {one:?}");
        }
        Self { text, series }
    }

    /// Returns the series of this name that have these labels, among others.
    pub fn all(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Series> {
        let has = |series: &Series| {
            labels
                .iter()
                .all(|&(key, value)| series.labels.get(key).is_some_and(|own| own == value))
        };
        self.series
            .iter()
            .filter(|series| series.name == name && has(series))
            .collect()
    }

    /// Returns the value of the one such series.
    #[track_caller]
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let found = self.all(name, labels);
        assert!(found.len() <= 1, "more than one: {found:?}");
        found.first().map(|series| series.value)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.all(name, &[]).is_empty()
    }
}

fn parse_line(line: &str) -> Series {
    let (head, value) = line.rsplit_once(' ').unwrap();
    let (name, mut rest) = head.split_once('{').unwrap_or((head, ""));
    let mut labels = BTreeMap::new();
    while let Some((key, tail)) = rest.split_once('=') {
        // The format's escapes are a subset of JSON's.
        let mut strings = serde_json::Deserializer::from_str(tail).into_iter::<String>();
        labels.insert(key.to_owned(), strings.next().unwrap().unwrap());
        rest = &tail[strings.byte_offset() + 1..];
    }
    Series {
        name: name.into(),
        labels,
        value: value.parse().unwrap(),
    }
}
