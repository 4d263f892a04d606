//! `record` saves raw samples to a file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;

use super::args::DaemonArgs;
use crate::control::{self, Client, Command};
use crate::daemon::{self, Live, Taps};
use crate::export::http::Server;
use crate::recording::{Reader, RecordingError, Writer};
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "With no daemon running it samples by itself, and serves HTTP too if given --listen."
)]
pub struct Args {
    /// The file to create, such as decode.jsonl.gz; an existing one is never overwritten
    output: PathBuf,
    /// Stop after this long, such as 5m; without it, at Ctrl-C
    #[arg(long, value_parser = crate::settings::parse_duration)]
    duration: Option<Duration>,
    /// Stop when the file has reached this size
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 30)]
    max_bytes: u64,
    #[command(flatten)]
    daemon: DaemonArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.daemon.start()?;
    daemon::block_on(async {
        let stop = daemon::stop_signal()?;
        let (stream, _live) = samples(settings, args.daemon.listen.is_some()).await?;
        let file = File::create_new(&args.output)
            .with_context(|| format!("cannot create {}", args.output.display()))?;
        let mut writer = Writer::new(file);
        let copied = tokio::select! {
            result = copy(stream, &mut writer, &args) => result,
            () = stop => Ok(()),
            () = tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)) => Ok(()),
        };
        if writer.bytes() == 0 {
            std::fs::remove_file(&args.output)
                .with_context(|| format!("cannot remove {}", args.output.display()))?;
            bail!("nothing was saved: the recording ended before its first line could be written");
        }
        let finished = writer.finish().and_then(|file| file.sync_all());
        copied?;
        finished.with_context(|| cannot_write(&args.output))
    })?;
    read_back(&args.output).context("the recording does not open")?;
    tracing::info!("saved {}", args.output.display());
    daemon::flush_log();
    Ok(())
}

fn read_back(path: &Path) -> Result<(), RecordingError> {
    Reader::open(path)?.try_for_each(|sample| sample.map(drop))
}

/// Returns the lines of a recording: from the running daemon, or else from sources started here.
async fn samples(
    settings: Settings,
    serve_http: bool,
) -> anyhow::Result<(UnixStream, Option<Live>)> {
    if let Some(client) = Client::find(&settings.control_socket)? {
        tracing::info!("recording from the running daemon");
        let stream = client.send(&Command::Samples)?;
        stream.set_nonblocking(true)?;
        return Ok((UnixStream::from_std(stream)?, None));
    }
    let server = if serve_http {
        Some(Server::bind(&settings).await?)
    } else {
        None
    };
    let live = Live::start(settings, Taps::default())?;
    let (ours, theirs) = UnixStream::pair()?;
    tokio::spawn(control::stream_samples(&live.context, &live.taps, theirs));
    control::serve(&live);
    if let Some(server) = server {
        daemon::serve(server, &live.latest);
    }
    Ok((ours, Some(live)))
}

async fn copy(stream: UnixStream, writer: &mut Writer<File>, args: &Args) -> anyhow::Result<()> {
    let mut input = BufReader::new(stream);
    while writer.bytes() < args.max_bytes {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            bail!(
                "the daemon stopped, or the disk could not keep up; {} holds the samples until then",
                args.output.display()
            );
        }
        writer
            .write_line(&line)
            .with_context(|| cannot_write(&args.output))?;
    }
    tracing::warn!("the recording has reached --max-bytes");
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write to {}, which holds the samples until now",
        path.display()
    )
}
