//! `doctor` says for each GPU and source whether it works, or why not and the remedy.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use super::args::ConfigArg;
use super::output::print;
use crate::control::{Client, Command};
use crate::daemon::{self, Live, Taps};
use crate::sample::{Health, Source};
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::source::counters;
use crate::terminal::escaped_line;

/// This gives time for NVML to answer, and for a running probe to connect and send a window.
const MIN_WAIT: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(40);

/// Fails when no GPU can be read or a source is broken. An absent source is no fault.
pub(super) fn run(config: &ConfigArg) -> anyhow::Result<()> {
    let settings = config.load()?;
    let snapshot = match Client::find(&settings.control_socket)? {
        Some(client) => {
            print("As the running daemon sees it:\n")?;
            client.ask(&Command::Report)?
        }
        None => {
            print("No daemon runs here, so each source is tried now.\n")?;
            daemon::block_on(try_sources(settings))?
        }
    };
    print(report(&snapshot))?;
    ensure!(
        snapshot.paused || snapshot.gpus.iter().any(|device| device.up),
        "no GPU can be read"
    );
    let mut all = snapshot
        .gpus
        .iter()
        .flat_map(|device| device.sources.values());
    ensure!(
        !all.any(|health| matches!(health, Health::Broken { .. })),
        "a source is broken"
    );
    Ok(())
}

async fn try_sources(settings: Settings) -> anyhow::Result<Snapshot> {
    let live = Live::start(settings, Taps::default())?;
    let deadline = Instant::now() + MAX_WAIT;
    sleep(MIN_WAIT).await;
    let waiting = counters::no_window_yet();
    let unfinished = |snapshot: &Snapshot| {
        !snapshot
            .sources
            .keys()
            .any(|source| matches!(source, Source::Nvml | Source::Dcgm))
            || snapshot
                .gpus
                .iter()
                .any(|device| device.sources.get(&Source::Counters) == Some(&waiting))
    };
    while unfinished(&live.latest.snapshot()) && Instant::now() < deadline {
        sleep(Duration::from_millis(100)).await;
    }
    Ok(Snapshot::clone(&live.latest.snapshot()))
}

fn report(snapshot: &Snapshot) -> String {
    let section = |title: String, sources: &BTreeMap<Source, Health>| {
        format!(
            "\n{}\n{}",
            escaped_line(&title),
            sources
                .iter()
                .map(|(&source, health)| describe(source, health))
                .collect::<String>()
        )
    };
    if snapshot.gpus.is_empty() {
        return section(
            "No GPU was found. `hopper-exporter demo` needs none.".into(),
            &snapshot.sources,
        );
    }
    snapshot
        .gpus
        .iter()
        .map(|device| section(format!("{device} ({})", device.gpu.uuid), &device.sources))
        .collect()
}

pub(super) fn describe(source: Source, health: &Health) -> String {
    match health.problem() {
        None => format!("  {source:<9} works\n"),
        Some((reason, remedy)) => {
            let reason = escaped_line(reason);
            let remedy = escaped_line(remedy);
            format!(
                "  {source:<9} {}: {reason}\n  {:<9} remedy: {remedy}\n",
                <&str>::from(health),
                ""
            )
        }
    }
}
