//! This module reads Nsight Compute's CSV exports as people save them, and computes the views of
//! their kernels.

mod analysis;
mod cublas_log;
mod error;
mod form;
mod launch;
mod number;
mod record;
mod reported;
mod table;
mod text;

pub use analysis::{Analysis, AnalyzedKernel, Report};
pub use error::{Error, MAX_FILE_BYTES};
pub use reported::Reported;
pub use text::{decode, read};
