//! `pause` makes the daemon release the GPUs, and `resume` ends the pause.

use std::time::Duration;

use super::args::ConfigArg;
use super::output::print;
use crate::control::{Client, Command};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Resume by itself after this long, at most 24h
    #[arg(long = "for", value_name = "DURATION", default_value = "30m", value_parser = crate::settings::parse_duration)]
    length: Duration,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn pause(args: Args) -> anyhow::Result<()> {
    Client::connect(&args.config.load()?.control_socket)?.ask::<()>(&Command::Pause {
        length: args.length,
    })?;
    print(format!(
        "Paused for {}. The daemon holds no GPU handle.\n",
        humantime::format_duration(args.length)
    ))
}

pub(super) fn resume(config: &ConfigArg) -> anyhow::Result<()> {
    Client::connect(&config.load()?.control_socket)?.ask::<()>(&Command::Resume)?;
    print("Resumed.\n")
}
