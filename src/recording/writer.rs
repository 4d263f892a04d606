//! This module writes a recording so that whatever reaches the disk opens.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

pub struct Writer<W: Write> {
    encoder: GzEncoder<Counted<W>>,
}

struct Counted<W> {
    output: W,
    bytes: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output
            .write(bytes)
            .inspect(|&written| self.bytes += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Self {
            encoder: GzEncoder::new(Counted { output, bytes: 0 }, Compression::default()),
        }
    }

    /// Writes the header or a sample, with its newline. It is flushed, so a crash or a full disk
    /// costs only the line under way.
    pub fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        self.encoder.write_all(line)?;
        self.encoder.flush()
    }

    /// Returns the compressed size so far.
    pub fn bytes(&self) -> u64 {
        self.encoder.get_ref().bytes
    }

    pub fn finish(self) -> io::Result<W> {
        Ok(self.encoder.finish()?.output)
    }
}
