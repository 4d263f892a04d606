//! This crate is a stand-in for `libdcgm.so.4` and its engine. It presents the same [`Node`] as the
//! stand-in NVML, and opens no socket.
//!
//! It has no structs of its own. It writes at the offsets, and reads the field ids, that NVIDIA's headers
//! gave in `tests/support/data/dcgm/layout.txt`, so it checks the daemon's structs and does not mirror them.

mod engine;
mod fields;
mod library;

use std::collections::HashMap;
use std::sync::LazyLock;

use harness::Launch;
use standin_nvml::Node;

/// Has the daemon read the node through an embedded engine. Set `dcgm.address` for a host engine.
pub fn attach(node: &Node, launch: Launch) -> Launch {
    node.describe(launch)
        .set("dcgm.enabled", "true")
        .set("dcgm.library", harness::built("libstandin_dcgm.so"))
}

/// Returns the size of a struct, the offset of a `struct.member`, or a constant.
pub fn header<T: TryFrom<i64>>(name: &str) -> T {
    static NUMBERS: LazyLock<HashMap<&str, i64>> = LazyLock::new(|| {
        let lines = include_str!("../../../data/dcgm/layout.txt")
            .lines()
            .filter_map(|line| line.split_once(' '));
        lines
            .map(|(name, number)| (name, number.parse().unwrap()))
            .collect()
    });
    NUMBERS
        .get(name)
        .and_then(|&number| number.try_into().ok())
        .unwrap_or_else(|| panic!("no {name}"))
}
