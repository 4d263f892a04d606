//! This module finds what Cargo has built.

use std::path::PathBuf;
use std::process::Command;

/// Returns a file that Cargo built beside the running test, such as `libstandin_nvml.so`.
pub fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

/// Returns a command that runs the binary, with none of the caller's settings.
pub fn command() -> Command {
    let mut command = Command::new(built("../hopper-exporter"));
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("HOPPER_") || name.starts_with("KUBERNETES_"))
    {
        command.env_remove(name);
    }
    command
}
