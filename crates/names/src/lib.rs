//! What a kernel's name tells. The daemon sorts kernels by it, and the probe finds where steps end.

mod demangle;
mod family;
mod marks;
pub mod name;

pub use demangle::demangle;
pub use family::{Family, Work, classify};
pub use marks::{Marks, RowGrid};
