//! A container can lose its leave to open the driver's devices while it runs, as when systemd reloads
//! its cgroups. What it has open goes on working, and only a new container gets the leave back.

use std::fs::File;
use std::io::ErrorKind;

use crate::sample::Health;

const CONTROL_DEVICE: &str = "/dev/nvidiactl";

/// A library that is open already does not find out by itself: opening it again only counts.
pub fn check_access() -> Result<(), Health> {
    match File::open(CONTROL_DEVICE) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Health::broken(
            format!("cannot open {CONTROL_DEVICE}: {error}"),
            "restart the daemon's container",
        )),
        _ => Ok(()),
    }
}
