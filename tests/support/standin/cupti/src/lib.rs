//! This crate has stand-ins for libcuda, CUPTI and cuBLASLt in one library. [`Libraries`] puts a
//! copy under each name.
//!
//! `host.c` is a serving process that runs on them.

#![allow(
    unsafe_code,
    non_snake_case,
    non_upper_case_globals,
    clippy::missing_safety_doc
)]

mod counters;
mod cuda;
mod tracing;

use std::fs;
use std::path::{Path, PathBuf};

/// This variable names the file that holds the stand-in's fault, which a test can rewrite.
pub const FAULT_VARIABLE: &str = "STANDIN_FAULT";

pub struct Libraries {
    pub folder: PathBuf,
}

impl Libraries {
    pub fn install(built: &Path, folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        for name in ["libcuda.so.1", "libcupti.so.13", "libcublasLt.so.13"] {
            fs::copy(built, folder.join(name)).unwrap();
        }
        Self { folder }
    }

    pub fn cupti(&self) -> PathBuf {
        self.folder.join("libcupti.so.13")
    }

    /// Returns the variables with which a process uses these libraries.
    pub fn environment(&self) -> [(&'static str, PathBuf); 2] {
        [
            ("LD_LIBRARY_PATH", self.folder.clone()),
            (FAULT_VARIABLE, self.folder.join("fault")),
        ]
    }

    /// The fault is one of `busy`, `unprivileged` (from the start), `refused` (at the counters),
    /// `segfault`, `overflow`, `hang`, `no-stalls`, `wild`, `idle`, `future-chip` and `old`, for
    /// every GPU or followed by one's UUID. Anything else is healthy.
    pub fn set_fault(&self, fault: &str) {
        let draft = self.folder.join("fault.new");
        fs::write(&draft, fault).unwrap();
        fs::rename(draft, self.folder.join("fault")).unwrap();
    }

    /// Returns the process id of each sampler that has taken the counters.
    pub fn samplers(&self) -> Vec<u32> {
        let log = fs::read_to_string(self.folder.join("fault.samplers")).unwrap_or_default();
        log.lines().filter_map(|pid| pid.parse().ok()).collect()
    }
}

fn uuid() -> String {
    std::env::var("CUDA_VISIBLE_DEVICES").unwrap()
}

fn has_fault(fault: &str) -> bool {
    let set = fs::read_to_string(std::env::var_os(FAULT_VARIABLE).unwrap_or_default())
        .unwrap_or_default();
    set == fault || set == format!("{fault} {}", uuid())
}

fn now_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// Exports functions that return a status. Each argument is `&mut` where C has a pointer.
macro_rules! export {
    ($($name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        // SAFETY: these names stand in for NVIDIA's libraries, which the tests do not load.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 $body
    )*};
}
use export;
