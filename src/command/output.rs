//! Commands write to standard output through this module.

use std::io::{ErrorKind, Write};

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
