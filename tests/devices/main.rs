//! These tests run the real binary on stand-in NVML and DCGM libraries.

/// Runs each of these functions once through either library.
macro_rules! through_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn nvml() {
                super::$name($crate::fixture::Backend::Nvml);
            }

            #[test]
            fn dcgm() {
                super::$name($crate::fixture::Backend::Dcgm);
            }
        }
    )*};
}

mod compat;
mod dcgm;
mod faults;
mod fixture;
mod mig;
mod nvml;
mod readings;
mod reopening;
mod xids;
