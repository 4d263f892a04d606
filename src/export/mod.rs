//! Each export is a rendering of a snapshot.

pub mod compat;
pub mod http;
mod latest;
pub mod metrics;
mod page;

pub use latest::Latest;
