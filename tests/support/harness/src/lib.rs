//! This crate runs the real binary on loopback and reads what it serves.

mod binary;
mod daemon;
mod host;
mod scrape;
mod wait;

pub use binary::{built, command};
pub use daemon::{Daemon, Launch};
pub use host::{Host, compile};
pub use scrape::{Scrape, Series};
pub use wait::eventually;
