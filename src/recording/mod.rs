//! A recording is gzip-compressed JSON lines: a header and then raw samples. See
//! `docs/diagnosing.md`.

pub mod demo;
mod header;
mod play;
mod reader;
mod summary;
mod writer;

pub use header::Header;
pub use play::{Pace, replay};
pub use reader::{Reader, RecordingError};
pub use summary::summarize;
pub use writer::Writer;
