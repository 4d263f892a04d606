//! A record holds one kernel's values in a report, by metric name or label, in base units.

use std::collections::HashMap;
use std::rc::Rc;

use super::Error;
use super::number::{Marks, Readings};

/// These are a metric's name on the raw page, and its label on the details page.
pub type Names = &'static [&'static str];

pub struct Cell {
    pub line: u64,
    pub text: String,
    pub unit: Rc<str>,
}

pub struct Record {
    /// The record starts on this line.
    pub line: u64,
    /// The cells are indexed by [`key`].
    pub cells: HashMap<Rc<str>, Cell>,
    pub marks: Marks,
    /// It is from a details page of whole sections, and not of metrics chosen with `--metrics`.
    pub has_sections: bool,
}

/// Names match whatever their case and the space around them.
pub fn key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '\u{a0}'], "_")
}

/// This enum says what a metric measures, which says what units it may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Count,
    Bytes,
    Seconds,
    Percent,
    Plain,
}

impl Record {
    pub fn new(line: u64) -> Self {
        Self {
            line,
            cells: HashMap::new(),
            marks: Marks::default(),
            has_sections: false,
        }
    }

    /// Returns the first of these that has a value.
    fn cell<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &Cell)> {
        let has_value = |cell: &&Cell| {
            !["", "n/a", "nan", "-"]
                .iter()
                .any(|x| cell.text.eq_ignore_ascii_case(x))
        };
        names
            .iter()
            .find_map(|&name| Some((name, self.cells.get(key(name).as_str()).filter(has_value)?)))
    }

    pub fn text(&self, names: &[&str]) -> Option<&str> {
        self.cell(names).map(|(_, cell)| cell.text.as_str())
    }

    /// A percentage comes as a ratio.
    pub fn number(&self, names: &[&str], quantity: Quantity) -> Result<Option<f64>, Error> {
        let Some((name, cell)) = self.cell(names) else {
            return Ok(None);
        };
        let line = cell.line;
        let name = name.to_owned();
        let Some(scale) = scale(quantity, &cell.unit) else {
            return Err(Error::Unit {
                line,
                name,
                unit: cell.unit.to_string(),
            });
        };
        // `--print-metric-instances` puts the instances in brackets after the total, and the
        // window puts their count in braces.
        let total = cell.text.split(['(', '{']).next().unwrap_or_default();
        let readings = Readings::of(total.trim_end());
        if !readings.is_number() {
            return Err(self.invalid(names, "a number"));
        }
        let whole = matches!(
            (quantity, scale),
            (Quantity::Count | Quantity::Bytes, 1.0) | (Quantity::Seconds, 1e-9)
        );
        let Some(value) = self.marks.choose(readings, whole) else {
            return Err(Error::Ambiguous {
                line,
                name,
                value: cell.text.clone(),
            });
        };
        let scaled_bytes = quantity == Quantity::Bytes && scale > 1.0;
        Ok(Some(if scaled_bytes {
            unrounded_bytes(value, scale)
        } else {
            value * scale
        }))
    }

    pub fn whole(&self, names: Names, quantity: Quantity) -> Result<Option<u32>, Error> {
        match self.number(names, quantity)? {
            Some(value) if f64::from(value as u32) != value => {
                Err(self.invalid(names, "a whole number in range"))
            }
            value => Ok(value.map(|value| value as u32)),
        }
    }

    pub fn missing(&self, names: Names) -> Error {
        Error::Missing {
            line: self.line,
            names,
        }
    }

    pub fn invalid(&self, names: &[&str], wanted: &'static str) -> Error {
        let (name, line, text) = self
            .cell(names)
            .map_or(("", self.line, ""), |(name, cell)| {
                (name, cell.line, &cell.text)
            });
        Error::Value {
            line,
            name: name.to_owned(),
            value: text.chars().take(60).collect(),
            wanted,
        }
    }
}

fn scale(quantity: Quantity, unit: &str) -> Option<f64> {
    let unit = unit.split('/').next()?.trim().to_lowercase();
    Some(match (quantity, unit.as_str()) {
        (Quantity::Count | Quantity::Plain, _) | (Quantity::Bytes, "" | "b" | "byte") => 1.0,
        (Quantity::Bytes, "kbyte" | "kb") => 1e3,
        (Quantity::Bytes, "mbyte" | "mb") => 1e6,
        (Quantity::Bytes, "kibyte" | "kib") => 1024.0,
        (Quantity::Bytes, "mibyte" | "mib") => 1024.0 * 1024.0,
        (Quantity::Seconds, "ns" | "nsecond") => 1e-9,
        (Quantity::Seconds, "us" | "µs" | "usecond") => 1e-6,
        (Quantity::Seconds, "ms" | "msecond") => 1e-3,
        (Quantity::Seconds, "s" | "second") => 1.0,
        (Quantity::Percent, "%" | "") => 0.01,
        _ => return None,
    })
}

/// The details page rounds to two decimals: 232,448 bytes read 232.45 Kbyte, which would no longer
/// fit on an SM. Where a whole number of allocation units rounds to the value, it is taken.
fn unrounded_bytes(value: f64, scale: f64) -> f64 {
    const ALLOCATION_UNIT: f64 = 128.0;
    let bytes = (value * scale).round();
    let aligned = (bytes / ALLOCATION_UNIT).round() * ALLOCATION_UNIT;
    let two_decimals = (value * 100.0 - (value * 100.0).round()).abs() < 1e-6;
    if two_decimals && (aligned - bytes).abs() <= scale / 200.0 {
        aligned
    } else {
        bytes
    }
}
