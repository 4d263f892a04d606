//! NVIDIA's structs and constants under NVIDIA's names, as far as they are used.
//!
//! Each struct is that of CUPTI 13.0, or a prefix of it. Later releases only append fields.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

pub mod driver;
mod profiling;
mod tracing;

pub use profiling::*;
pub use tracing::*;

/// The one argument of a profiling function.
pub trait Params {
    const FUNCTION: &'static str;
}

/// C expressions, each with the value that it must have.
pub type Facts = &'static [(&'static str, usize)];

pub const FACTS: [Facts; 4] = [PARAMS_FACTS, RECORD_FACTS, CONSTANT_FACTS, attribute::CONSTANT_FACTS];
pub const DRIVER_FACTS: [Facts; 2] = [driver::RECORD_FACTS, driver::CONSTANT_FACTS];

macro_rules! records {
    ($facts:ident: $($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type),* }

            impl $name {
                // SAFETY: every field is an integer or a pointer.
                pub const ZERO: Self = unsafe { std::mem::zeroed() };
                /// Up to the end of the last field, without the padding after it.
                pub const SIZE: usize = { let ends = [$(std::mem::offset_of!($name, $field) + size_of::<$type>()),*]; ends[ends.len() - 1] };
            }
        )*
        pub(super) const $facts: super::Facts = &[$($(
            (concat!("offsetof(", stringify!($name), ", ", stringify!($field), ")"), std::mem::offset_of!($name, $field)),
            (concat!("sizeof(((", stringify!($name), "*)0)->", stringify!($field), ")"), size_of::<$type>()),
        )*)*];
    };
}
use records;

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        $(pub const $name: u32 = $value;)*
        pub(super) const CONSTANT_FACTS: super::Facts = &[$((stringify!($name), $value)),*];
    };
}
use constants;

pub mod attribute {
    super::constants! {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
        CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK = 111,
    }
}
