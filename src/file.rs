//! This module reads a user's file whole, in bounded memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Returns `None` when the file has more than `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    // A pipe has no length, so the read is bounded too.
    if file.metadata()?.len() > limit {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let length = file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= limit).then_some(bytes))
}
