//! `demo` runs the daemon on the built-in recording.

use super::args::DaemonArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    daemon: DaemonArgs,
    /// Play the recording on this many GPUs, each at an offset of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1024))]
    gpus: u32,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.daemon.start()?;
    super::serve::replay(&settings, crate::recording::demo::play(args.gpus)?)
}
