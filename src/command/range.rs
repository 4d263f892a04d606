//! `range` runs one rotation of the range profiler on each GPU.

use anyhow::ensure;

use super::args::ConfigArg;
use super::doctor::describe;
use super::output::print;
use crate::control::{Client, Command};
use crate::sample::{DeviceId, Health, Source};

pub(super) fn run(config: &ConfigArg) -> anyhow::Result<()> {
    let results: Vec<(DeviceId, Health)> =
        Client::connect(&config.load()?.control_socket)?.ask(&Command::Range)?;
    for (device, health) in &results {
        let instance = device
            .instance
            .map(|id| format!(", MIG instance {id}"))
            .unwrap_or_default();
        print(format!(
            "{}{instance}\n{}",
            device.uuid,
            describe(Source::Range, health)
        ))?;
    }
    ensure!(
        results.iter().any(|(_, health)| health.is_up()),
        "no range window ran"
    );
    print("The results are the hopper_range_* metrics, and `range` in /report.json.\n")
}
