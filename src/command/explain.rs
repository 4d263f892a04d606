//! `explain` shows the verdict, the waterfall and the eight views in the terminal.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use crate::explain::compare::Comparison;
use crate::explain::content::printable;
use crate::explain::origin::{Credentials, Origin};
use crate::explain::screen::Screen;
use crate::explain::{json, select, text};
use crate::settings::{Log, LogFormat, LogLevel, parse_duration};
use crate::snapshot::Snapshot;

const CLEAR: &str = "\x1b[H\x1b[2J";
const MAX_ERROR_CHARS: usize = 1000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A daemon's URL, a recording, or a saved report.json
    #[arg(default_value = "http://127.0.0.1:9410")]
    source: String,
    /// A second one, to compare with the first
    #[arg(conflicts_with = "watch")]
    after: Option<String>,
    /// Show this GPU in full: an index, index/instance, a UUID, or `all`
    #[arg(long)]
    gpu: Option<String>,
    /// How many of the top kernels to list
    #[arg(long, value_name = "N", default_value_t = 8)]
    kernels: usize,
    /// Read the daemon again and again
    #[arg(long)]
    watch: bool,
    /// The time between readings of --watch
    #[arg(long, default_value = "2s", value_parser = interval, requires = "watch")]
    interval: Duration,
    /// Write JSON; with --watch, one line per reading
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    credentials: Credentials,
}

fn interval(text: &str) -> anyhow::Result<Duration> {
    let interval = parse_duration(text).map_err(anyhow::Error::msg)?;
    ensure!(
        interval >= Duration::from_millis(100),
        "it must be at least 100ms"
    );
    Ok(interval)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The reader of a recording warns through the log.
    crate::daemon::start_logging(&Log {
        format: LogFormat::Text,
        level: LogLevel::Warn,
    });
    args.explain().map_err(|error| anyhow!(describe(&error)))
}

/// An error can quote what a file or another host holds.
fn describe(error: &anyhow::Error) -> String {
    printable(&format!("{error:#}"), MAX_ERROR_CHARS)
}

impl Args {
    fn explain(&self) -> anyhow::Result<()> {
        let origin = Origin::new(&self.source, &self.credentials)?;
        let text = match &self.after {
            Some(after) => self.compare(
                &origin.snapshot()?,
                &Origin::new(after, &self.credentials)?.snapshot()?,
            )?,
            None if self.watch => return self.follow(&origin),
            None => self.render(&origin.snapshot()?)?,
        };
        print(&text).map(drop)
    }

    /// Only the first reading must succeed, so that a restart of the daemon does not end the watch.
    fn follow(&self, origin: &Origin) -> anyhow::Result<()> {
        ensure!(
            matches!(origin, Origin::Daemon { .. }),
            "--watch needs a running daemon; `serve --replay` makes one of a recording"
        );
        let start = if self.is_styled() { CLEAR } else { "" };
        let mut text = self.render(&origin.snapshot()?)?;
        while print(&format!("{start}{text}"))? {
            std::thread::sleep(self.interval);
            text = match origin
                .snapshot()
                .and_then(|snapshot| self.render(&snapshot))
            {
                Ok(text) => text,
                Err(error) if self.json => {
                    json::encode(&serde_json::json!({ "error": describe(&error) }), true)?
                }
                Err(error) => describe(&error) + "\n",
            };
        }
        Ok(())
    }

    fn render(&self, snapshot: &Snapshot) -> anyhow::Result<String> {
        let devices = select::named(snapshot, self.gpu.as_deref().unwrap_or("all"))?;
        if self.json {
            return Ok(json::encode(
                &json::of(snapshot, &devices, self.kernels),
                self.watch,
            )?);
        }
        let mut screen = self.screen();
        text::write(
            &mut screen,
            snapshot,
            self.gpu.as_ref().map(|_| &devices[..]),
            self.kernels,
        );
        Ok(screen.finish())
    }

    fn compare(&self, before: &Snapshot, after: &Snapshot) -> anyhow::Result<String> {
        let wanted = self.gpu.as_deref().unwrap_or("all");
        let comparison = Comparison::of(
            &select::named(before, wanted)?,
            &select::named(after, wanted)?,
        );
        ensure!(!comparison.gpus.is_empty(), "the two have no GPU in common");
        if self.json {
            return Ok(json::encode(&comparison, false)?);
        }
        let mut screen = self.screen();
        comparison.write(&mut screen);
        Ok(screen.finish())
    }

    fn is_styled(&self) -> bool {
        !self.json
            && std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    fn screen(&self) -> Screen {
        Screen::new(
            self.is_styled() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        )
    }
}

/// Returns false when the reader has gone, which is no error.
fn print(text: &str) -> anyhow::Result<bool> {
    let mut output = std::io::stdout().lock();
    match output
        .write_all(text.as_bytes())
        .and_then(|()| output.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}
