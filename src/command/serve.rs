//! `serve` runs the daemon, live or on a recording.

use std::path::PathBuf;

use tokio::sync::mpsc;

use super::args::DaemonArgs;
use crate::daemon::{self, Live, Taps};
use crate::export::http::Server;
use crate::recording::{self, Pace};
use crate::sample::{Periods, Sample};
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    daemon: DaemonArgs,
    /// Serve this recording, in a loop, in place of the GPUs
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Recorded seconds per second; `inf` is as fast as it goes
    #[arg(long, requires = "replay", default_value_t = 1.0, value_parser = speed)]
    speed: f64,
    /// Play the recording once, and keep serving its last state
    #[arg(long, requires = "replay")]
    once: bool,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&speed| speed >= 0.001)
        .ok_or("expected a number from 0.001 up")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.daemon.start()?;
    if let Some(path) = &args.replay {
        return replay(
            &settings,
            recording::replay(
                path,
                Pace {
                    speed: args.speed,
                    once: args.once,
                },
            )?,
        );
    }
    daemon::block_on(async {
        let stop = daemon::stop_signal()?;
        let server = Server::bind(&settings).await?;
        let live = Live::start(settings, Taps::default())?;
        crate::control::serve(&live);
        if live.context.settings.nri.enabled {
            let latest = live.latest.clone();
            crate::nri::start(live.context.settings.clone(), move |nri| {
                latest.set_nri(nri)
            })?;
        }
        daemon::serve(server, &live.latest);
        stop.await;
        tracing::info!("stopping");
        Ok(())
    })
}

pub(super) fn replay(
    settings: &Settings,
    (periods, samples): (Periods, mpsc::Receiver<Sample>),
) -> anyhow::Result<()> {
    daemon::block_on(async {
        let stop = daemon::stop_signal()?;
        let server = Server::bind(settings).await?;
        daemon::serve(server, &daemon::replaying(settings, periods, samples)?);
        stop.await;
        Ok(())
    })
}
