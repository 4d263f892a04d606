//! Logs go to standard error.

use std::io::{self, Write};

use tracing::Level;

use crate::settings::{Log, LogFormat, LogLevel};
use crate::terminal::escaped_line;

pub fn start_logging(log: &Log) {
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let logs = tracing_subscriber::fmt()
        .with_writer(|| Escaping(io::stderr()))
        .with_max_level(level)
        .with_target(false);
    match log.format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// This writer keeps each event to one line of plain text. The subscriber writes an event whole.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = escaped_line(String::from_utf8_lossy(event).trim_end_matches('\n')) + "\n";
        self.0.write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
