//! Runs the real binary on loopback and reads what it serves.

mod daemon;
mod host;
mod scrape;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use daemon::{Daemon, Launch};
pub use host::{Host, compile};
pub use scrape::{Scrape, Series};

/// Long enough for a loaded machine. A passing test never waits for it.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A file that Cargo built beside the running test, such as `libstandin_nvml.so`.
pub fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

/// The binary, with none of the caller's settings.
pub fn command() -> Command {
    let mut command = Command::new(built("../hopper-exporter"));
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("HOPPER_") || name.starts_with("KUBERNETES_"))
    {
        command.env_remove(name);
    }
    command
}

/// Polls until there is a value. `None` when patience runs out.
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < WAIT_TIMEOUT {
        if let Some(value) = poll() {
            return Some(value);
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    None
}
