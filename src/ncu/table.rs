//! This module reads the CSV table of an export. The raw page has a row per kernel, the details
//! page a row per kernel and metric, and an export from the window a column per kernel.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use super::error::{MAX_COLUMNS, MAX_KERNELS, MAX_VALUES};
use super::number::Marks;
use super::record::{Cell, Record, key};
use super::{Error, form, launch};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const KERNEL_NAME: &str = "kernel_name";
const METRIC_COLUMNS: [&str; 3] = ["Metric Name", "Metric Unit", "Metric Value"];
/// With the kernel's name, these tell which kernel a row of the details page is about.
const KERNEL_COLUMNS: [&str; 3] = ["id", "process_id", "host_name"];

/// No real unit is longer, and each value under it would pay for its length.
const MAX_UNIT_CHARS: usize = 40;

struct Row {
    line: u64,
    fields: csv::StringRecord,
}

impl Row {
    fn get(&self, column: usize) -> &str {
        self.fields.get(column).unwrap_or_default()
    }

    fn cell(&self, column: usize, unit: Rc<str>) -> Cell {
        Cell {
            line: self.line,
            text: self.get(column).to_owned(),
            unit,
        }
    }

    /// It must reach the first `wanted` columns, and have nothing beyond the header's.
    fn check_width(&self, wanted: usize, header: &Header) -> Result<(), Error> {
        let beyond = self
            .fields
            .iter()
            .skip(header.keys.len())
            .any(|field| !field.is_empty());
        match self.fields.len() {
            found if found < wanted || beyond => Err(Error::Fields {
                line: self.line,
                found,
                wanted,
            }),
            _ => Ok(()),
        }
    }
}

struct Header {
    line: u64,
    keys: Vec<Rc<str>>,
    /// These are the columns to keep.
    wanted: Vec<usize>,
    name: usize,
}

impl Header {
    fn new(row: &Row, wants: Wants) -> Result<Self, Error> {
        at_most(row.fields.len(), MAX_COLUMNS, "columns", row.line)?;
        let mut keys: Vec<Rc<str>> = row.fields.iter().map(|name| key(name).into()).collect();
        keys.truncate(
            keys.iter()
                .rposition(|key| !key.is_empty())
                .map_or(0, |last| last + 1),
        );
        let wanted: Vec<_> = (0..keys.len())
            .filter(|&column| wants(&keys[column]))
            .collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(&twice) = wanted.iter().find(|&&column| !seen.insert(&keys[column])) {
            return Err(Error::DuplicateColumn {
                line: row.line,
                column: row.get(twice).to_owned(),
            });
        }
        let name = keys.iter().position(|key| &**key == KERNEL_NAME);
        let name = name.ok_or(Error::NoColumn {
            line: row.line,
            column: "Kernel Name",
        })?;
        Ok(Self {
            line: row.line,
            keys,
            wanted,
            name,
        })
    }

    fn column(&self, name: &str) -> Option<usize> {
        let wanted = key(name);
        self.keys.iter().position(|key| **key == wanted)
    }

    /// Starts a kernel with the values of this row, and returns its index.
    fn add_kernel(
        &self,
        row: &Row,
        unit: impl Fn(usize) -> Rc<str>,
        kernels: &mut Kernels,
    ) -> Result<usize, Error> {
        let index = kernels.add(row.line)?;
        for &column in self
            .wanted
            .iter()
            .take_while(|&&column| column < row.fields.len())
        {
            kernels.set(
                index,
                self.keys[column].clone(),
                row.cell(column, unit(column)),
            )?;
        }
        Ok(index)
    }
}

/// This struct collects the records, and refuses more than the limits allow.
#[derive(Default)]
struct Kernels {
    records: Vec<Record>,
    values: usize,
}

impl Kernels {
    fn add(&mut self, line: u64) -> Result<usize, Error> {
        at_most(self.records.len() + 1, MAX_KERNELS, "kernels", line)?;
        self.records.push(Record::new(line));
        Ok(self.records.len() - 1)
    }

    /// The first value of a metric stands.
    fn set(&mut self, index: usize, metric: Rc<str>, cell: Cell) -> Result<(), Error> {
        if !cell.text.is_empty() {
            self.values += 1;
            at_most(self.values, MAX_VALUES, "values", cell.line)?;
            self.records[index].cells.entry(metric).or_insert(cell);
        }
        Ok(())
    }
}

fn at_most(count: usize, limit: usize, things: &'static str, line: u64) -> Result<(), Error> {
    if count > limit {
        return Err(Error::TooMany {
            line,
            limit,
            things,
        });
    }
    Ok(())
}

fn unit_of(text: &str) -> Rc<str> {
    text.chars().take(MAX_UNIT_CHARS).collect::<String>().into()
}

/// This function says whether to keep the metric with this [`key`]. A full report has thousands.
type Wants = fn(&str) -> bool;

/// Returns a record for each kernel. Several exports in one file follow one another.
pub fn records(text: &str, wants: Wants) -> Result<Vec<Record>, Error> {
    let header = text
        .lines()
        .enumerate()
        .find_map(|(index, line)| Some((index, header_delimiter(line)?)));
    let found = if let Some((above, delimiter)) = header {
        pages(rows(text, above, delimiter)?, wants)
    } else if let Some((above, delimiter)) = window_start(text) {
        window(rows(text, above, delimiter)?, wants)
    } else {
        Err(Error::NoHeader {
            lines: text.lines().count(),
        })
    };
    found.map_err(|error| match error {
        Error::NoHeader { .. }
        | Error::NoColumn { .. }
        | Error::NoUnits { .. }
        | Error::NoKernels { .. } => form::unreadable(text).unwrap_or(error),
        _ => error,
    })
}

fn pages(rows: impl Iterator<Item = Row>, wants: Wants) -> Result<Vec<Record>, Error> {
    let is_header = |row: &Row| {
        row.fields
            .iter()
            .take(64)
            .any(|field| field.len() < 16 && key(field) == KERNEL_NAME)
    };
    let mut kernels = Kernels::default();
    let mut rows = rows.peekable();
    while let Some(row) = rows.next() {
        let header = Header::new(&row, wants)?;
        let body = std::iter::from_fn(|| rows.next_if(|row| !is_header(row)));
        let is_details = METRIC_COLUMNS
            .iter()
            .any(|name| header.column(name).is_some());
        let first = kernels.records.len();
        let marks = if is_details {
            details(&header, body, wants, &mut kernels)
        } else {
            raw(&header, body, &mut kernels)
        }?;
        if kernels.records.len() == first {
            return Err(Error::NoKernels { line: header.line });
        }
        for record in &mut kernels.records[first..] {
            record.marks = marks;
        }
    }
    Ok(kernels.records)
}

/// Returns the rows below the first `above` lines, without empty ones, code fences and Nsight
/// Compute's messages. They are parsed one at a time, because a parsed row is large.
fn rows(text: &str, above: usize, delimiter: char) -> Result<impl Iterator<Item = Row>, Error> {
    let (table, lines) = one_row_a_line(text, above)?;
    // The reader would take a quote after a space as text.
    let table = table.replace(&format!("\"{delimiter} \""), &format!("\"{delimiter}\""));
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(delimiter as u8);
    let records = builder
        .from_reader(std::io::Cursor::new(table))
        .into_records()
        .flatten();
    let rows = records
        .filter(|fields| fields.iter().any(|field| !field.is_empty()))
        .filter_map(move |fields| {
            Some(Row {
                line: *lines.get(fields.position()?.line() as usize - 1)?,
                fields,
            })
        });
    Ok(rows)
}

/// Returns the table below the first `above` lines, and the line of the file that each of its rows
/// starts on.
fn one_row_a_line(text: &str, above: usize) -> Result<(String, Vec<u64>), Error> {
    let mut table = String::new();
    let mut starts = Vec::new();
    let mut lines = (1..).zip(text.lines()).skip(above);
    while let Some((line, start)) = lines.next() {
        if start.trim().is_empty()
            || ["==", "```"]
                .iter()
                .any(|mark| start.trim_start_matches(['"', ' ']).starts_with(mark))
        {
            continue;
        }
        table.push_str(start.trim_start_matches(' '));
        let mut quotes = start.matches('"').count();
        while quotes % 2 == 1 {
            let more = lines.next().ok_or(Error::OpenQuote { line })?.1;
            quotes += more.matches('"').count();
            table.extend([" ", more]);
        }
        table.push('\n');
        starts.push(line);
    }
    Ok((table, starts))
}

fn header_delimiter(line: &str) -> Option<char> {
    let names_kernels =
        |field: &str| field.len() < 20 && key(field.trim().trim_matches('"')) == KERNEL_NAME;
    DELIMITERS
        .into_iter()
        .find(|&delimiter| line.contains(delimiter) && line.split(delimiter).any(names_kernels))
}

fn raw(
    header: &Header,
    mut rows: impl Iterator<Item = Row>,
    kernels: &mut Kernels,
) -> Result<Marks, Error> {
    let mut marks = Marks::default();
    let Some(units) = rows.next() else {
        return Ok(marks);
    };
    if !units.get(header.name).is_empty() {
        return Err(Error::NoUnits { line: units.line });
    }
    let units: Vec<Rc<str>> = (0..header.keys.len())
        .map(|column| unit_of(units.get(column)))
        .collect();
    let metrics: Vec<_> = (0..header.keys.len())
        .filter(|&column| header.keys[column].contains("__"))
        .collect();
    for row in rows {
        row.check_width(header.keys.len(), header)?;
        metrics
            .iter()
            .for_each(|&column| marks.learn(row.get(column)));
        header.add_kernel(&row, |column| units[column].clone(), kernels)?;
    }
    Ok(marks)
}

fn details(
    header: &Header,
    rows: impl Iterator<Item = Row>,
    wants: Wants,
    kernels: &mut Kernels,
) -> Result<Marks, Error> {
    let [name, unit, value] = METRIC_COLUMNS.map(|column| {
        header.column(column).ok_or(Error::NoColumn {
            line: header.line,
            column,
        })
    });
    let name = name?;
    let unit = unit?;
    let value = value?;
    header.column("ID").ok_or(Error::NoColumn {
        line: header.line,
        column: "ID",
    })?;
    let identity: Vec<_> = KERNEL_COLUMNS
        .iter()
        .filter_map(|name| header.column(name))
        .chain([header.name])
        .collect();
    let mut marks = Marks::default();
    let mut indexes = HashMap::new();
    for row in rows {
        row.check_width(name.max(unit).max(value) + 1, header)?;
        let kernel: Vec<_> = identity
            .iter()
            .map(|&column| row.get(column).to_owned())
            .collect();
        let index = match indexes.entry(kernel) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(header.add_kernel(&row, |_| "".into(), kernels)?),
        };
        marks.learn(row.get(value));
        let metric = key(row.get(name));
        // A section shows labels, where `--metrics` shows the metrics' own names.
        kernels.records[index].has_sections |= !metric.is_empty() && !metric.contains("__");
        if wants(&metric) {
            kernels.set(
                index,
                metric.into(),
                row.cell(value, unit_of(row.get(unit))),
            )?;
        }
    }
    Ok(marks)
}

/// Finds an export from Nsight Compute's window: a row `ID`, and below it one with a kernel's name.
fn window_start(text: &str) -> Option<(usize, char)> {
    let delimiter_after = |line: &str, labels: &[&str]| {
        let end = line.find(DELIMITERS)?;
        let label = key(line[..end].trim().trim_matches('"'));
        let is_known = labels.iter().any(|known| key(known) == label);
        line[end..].chars().next().filter(|_| is_known)
    };
    let mut lines = text.lines().enumerate();
    let start =
        lines.find_map(|(index, line)| Some((index, delimiter_after(line, launch::ID)?)))?;
    lines.find_map(|(_, line)| delimiter_after(line, launch::NAME))?;
    Some(start)
}

/// Reads rows of `metric [unit]` and a value for each kernel. Each row `ID` starts new kernels.
fn window(rows: impl Iterator<Item = Row>, wants: Wants) -> Result<Vec<Record>, Error> {
    let mut kernels = Kernels::default();
    let mut marks = Marks::default();
    let mut first = 0;
    for row in rows {
        let label = row.get(0);
        let (name, unit) = label
            .strip_suffix(']')
            .and_then(|label| label.rsplit_once('['))
            .unwrap_or((label, ""));
        let metric: Rc<str> = key(name).into();
        let values = row.fields.iter().skip(1);
        if &*metric == "id" {
            first = kernels.records.len();
            for _ in values.clone().take_while(|id| !id.is_empty()) {
                kernels.add(row.line)?;
            }
        }
        let count = kernels.records.len() - first;
        if metric.contains("__") {
            values.clone().for_each(|value| marks.learn(value));
        }
        if !wants(&metric) {
            continue;
        }
        if row.fields.len() <= count || values.skip(count).any(|value| !value.is_empty()) {
            return Err(Error::Fields {
                line: row.line,
                found: row.fields.len(),
                wanted: count + 1,
            });
        }
        let unit = unit_of(unit);
        for place in 0..count {
            kernels.set(
                first + place,
                metric.clone(),
                row.cell(place + 1, unit.clone()),
            )?;
        }
    }
    for record in &mut kernels.records {
        record.marks = marks;
    }
    Ok(kernels.records)
}
