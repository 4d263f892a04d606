//! This module reads the CSV table of an export. The raw page has a row per kernel, and the details
//! page a row per metric.

use std::collections::HashMap;
use std::rc::Rc;

use super::Error;
use super::number::Marks;
use super::record::{Cell, Record, key};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const KERNEL_NAME: &str = "kernel_name";
const METRIC_COLUMNS: [&str; 3] = ["Metric Name", "Metric Unit", "Metric Value"];
/// With the kernel's name, these tell which kernel a row of the details page is about.
const KERNEL_COLUMNS: [&str; 3] = ["id", "process_id", "host_name"];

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

    fn record(&self, row: &Row, unit: impl Fn(usize) -> Rc<str>) -> Record {
        let cells = self
            .wanted
            .iter()
            .map(|&column| (self.keys[column].clone(), row.cell(column, unit(column))));
        Record {
            line: row.line,
            cells: cells.collect::<HashMap<_, _>>(),
            marks: Marks::default(),
        }
    }
}

/// This function says whether to keep the metric with this [`key`]. A full report has thousands.
type Wants = fn(&str) -> bool;

/// Returns a record for each kernel. Several exports in one file follow one another.
pub fn records(text: &str, wants: Wants) -> Result<Vec<Record>, Error> {
    let rows = rows(text)?;
    let is_header = |row: &Row| {
        row.fields
            .iter()
            .take(64)
            .any(|field| field.len() < 16 && key(field) == KERNEL_NAME)
    };
    let mut records = Vec::new();
    for table in rows.chunk_by(|_, row| !is_header(row)) {
        let header = Header::new(&table[0], wants)?;
        let rows = &table[1..];
        let is_details = METRIC_COLUMNS
            .iter()
            .any(|name| header.column(name).is_some());
        let (kernels, marks) = if is_details {
            details(&header, rows, wants)
        } else {
            raw(&header, rows)
        }?;
        if kernels.is_empty() {
            return Err(Error::NoKernels { line: header.line });
        }
        records.extend(kernels.into_iter().map(|record| Record { marks, ..record }));
    }
    Ok(records)
}

/// Returns the rows from the header on, without empty ones, code fences and Nsight Compute's
/// messages.
fn rows(text: &str) -> Result<Vec<Row>, Error> {
    let (above, delimiter) = (text.lines().enumerate())
        .find_map(|(index, line)| Some((index, header_delimiter(line)?)))
        .ok_or_else(|| Error::NoHeader {
            lines: text.lines().count(),
        })?;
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
        .from_reader(table.as_bytes())
        .into_records()
        .flatten();
    let rows = records
        .filter(|fields| fields.iter().any(|field| !field.is_empty()))
        .filter_map(|fields| {
            Some(Row {
                line: *lines.get(fields.position()?.line() as usize - 1)?,
                fields,
            })
        });
    Ok(rows.collect())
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

fn raw(header: &Header, rows: &[Row]) -> Result<(Vec<Record>, Marks), Error> {
    let mut records = Vec::new();
    let mut marks = Marks::default();
    let Some((units, rows)) = rows.split_first() else {
        return Ok((records, marks));
    };
    if !units.get(header.name).is_empty() {
        return Err(Error::NoUnits { line: units.line });
    }
    let units: Vec<Rc<str>> = (0..header.keys.len())
        .map(|column| units.get(column).into())
        .collect();
    let metrics: Vec<_> = (0..header.keys.len())
        .filter(|&column| header.keys[column].contains("__"))
        .collect();
    for row in rows {
        row.check_width(header.keys.len(), header)?;
        metrics
            .iter()
            .for_each(|&column| marks.learn(row.get(column)));
        records.push(header.record(row, |column| units[column].clone()));
    }
    Ok((records, marks))
}

fn details(header: &Header, rows: &[Row], wants: Wants) -> Result<(Vec<Record>, Marks), Error> {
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
    let mut records = Vec::new();
    let mut marks = Marks::default();
    let mut indexes = HashMap::new();
    for row in rows {
        row.check_width(name.max(unit).max(value) + 1, header)?;
        let kernel: Vec<_> = identity.iter().map(|&column| row.get(column)).collect();
        let index = *indexes.entry(kernel).or_insert_with(|| {
            records.push(header.record(row, |_| "".into()));
            records.len() - 1
        });
        marks.learn(row.get(value));
        let metric = key(row.get(name));
        if wants(&metric) {
            records[index]
                .cells
                .entry(metric.into())
                .or_insert_with(|| row.cell(value, row.get(unit).into()));
        }
    }
    Ok((records, marks))
}
