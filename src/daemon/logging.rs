//! Logs go to standard error from a thread of their own, so a log that fails or blocks holds up
//! nothing else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tracing::Level;

use crate::settings::{Log, LogFormat, LogLevel};
use crate::source::vital;
use crate::terminal::escaped_line;

/// This many lines wait for a slow reader. Further ones are dropped and counted.
const QUEUE_CAPACITY: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// This counts the lines that are queued or being written.
static PENDING: Mutex<usize> = Mutex::new(0);
static WRITTEN: Condvar = Condvar::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn start_logging(log: &Log) {
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let (queue, lines) = mpsc::sync_channel(QUEUE_CAPACITY);
    let logs = tracing_subscriber::fmt()
        .with_writer(move || Queue(queue.clone()))
        .log_internal_errors(false)
        .with_max_level(level)
        .with_target(false);
    match log.format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    vital::spawn("log", || write_lines(lines));
    // The default hook writes to standard error itself, where it could block for good.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(thread = std::thread::current().name(), "{panic}");
        flush_log();
    }));
}

/// Waits for the queued lines to be written, for a second at most.
pub fn flush_log() {
    drop(WRITTEN.wait_timeout_while(pending(), FLUSH_TIMEOUT, |lines| *lines > 0));
}

fn pending() -> MutexGuard<'static, usize> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_lines(lines: Receiver<String>) {
    for line in lines {
        // There is nowhere left to report a failure.
        let _ = io::stderr().write_all(line.as_bytes());
        let has_caught_up = *pending() == 1;
        if has_caught_up && let dropped @ 1.. = DROPPED.swap(0, Ordering::Relaxed) {
            tracing::warn!(dropped, "the log was not read in time, and lost lines");
        }
        *pending() -= 1;
        WRITTEN.notify_all();
    }
}

/// This writer keeps each event to one line of plain text. The subscriber writes an event whole.
struct Queue(SyncSender<String>);

impl Write for Queue {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = escaped_line(String::from_utf8_lossy(event).trim_end_matches('\n')) + "\n";
        let mut pending = pending();
        if self.0.try_send(line).is_ok() {
            *pending += 1;
        } else {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
