//! NVIDIA's structs and constants under NVIDIA's names, as far as they are used.
//!
//! Each struct is that of CUPTI 13.0, or a prefix of it. Later releases only append fields.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

pub mod attribute;
mod declare;
pub mod driver;
mod profiling;
mod tracing;

pub use declare::{Facts, Params};
pub use profiling::*;
pub use tracing::*;

pub const FACTS: [Facts; 4] = [
    PARAMS_FACTS,
    RECORD_FACTS,
    CONSTANT_FACTS,
    attribute::CONSTANT_FACTS,
];
pub const DRIVER_FACTS: [Facts; 2] = [driver::RECORD_FACTS, driver::CONSTANT_FACTS];
