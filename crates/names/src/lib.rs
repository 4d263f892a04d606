//! What a kernel's name tells. The daemon sorts kernels by it, and the probe finds where steps end.

mod demangle;
mod family;
mod marks;
pub mod name;
pub mod triton;

pub use demangle::demangle;
pub use family::{Family, Work, classify, is_tensor_attention};
pub use marks::{Marks, Readable, RequestGrid, RowGrid};
