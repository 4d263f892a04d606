//! This module decodes a file's bytes to text with `\n` line ends.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{Error, MAX_FILE_BYTES};
use crate::file::read_at_most;

const BINARIES: [(&[u8], &str); 4] = [
    (b"NVR\0", "Nsight Compute's own report file"),
    (b"PK\x03\x04", "a workbook or a zip archive"),
    (
        b"SQLite format 3\0",
        "an SQLite database, such as Nsight Systems exports",
    ),
    (b"\x1f\x8b", "a gzip archive"),
];

pub fn read(path: &Path) -> Result<String, Error> {
    decode(&read_at_most(path, MAX_FILE_BYTES)?.ok_or(Error::TooLarge)?)
}

pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    if let Some(&(_, kind)) = BINARIES.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(Error::Binary(kind));
    }
    let text = encoding(bytes).decode(bytes).0;
    let text = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\0', '\x1a']);
    if text.trim().is_empty() {
        return Err(Error::Empty);
    }
    // Where there are line feeds, a lone carriage return is a progress bar's and ends no line.
    Ok(if text.contains('\n') {
        text.replace('\r', "")
    } else {
        text.replace('\r', "\n")
    })
}

/// Guesses the encoding for a file without a byte order mark, which would override this.
fn encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}
