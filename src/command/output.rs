//! Commands write to standard output and standard error through this module, which escapes
//! whatever would steer a terminal.

use std::io::{ErrorKind, Write};

use crate::terminal::escaped;

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    print_verbatim(escaped(text.as_ref()))
}

/// This is for text that is all our own.
pub fn print_verbatim(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A failure to write is ignored, since there is nowhere left to report it.
pub fn print_error(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", escaped(text.trim_end()));
}
