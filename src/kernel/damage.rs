//! This module finds windows in which the CUPTI tracer gave one launch's shape to every eager
//! kernel.
//!
//! That tracer ties an eager launch to its shape by CUPTI's correlation id. In some processes the id
//! stops changing, for good. The shapes of graph nodes do not depend on it.

use std::collections::{HashMap, HashSet};

use hopper_protocol::{Kernel, TraceWindow};

use super::{Family, Identity};

/// No sound window has one shape on this many different norms, samplers and elementwise kernels.
const MIN_SHARING_KERNELS: usize = 3;

/// Reads a damaged window's eager kernels again without their shapes, and says whether it was damaged.
pub fn drop_borrowed_shapes(window: &TraceWindow, identities: &mut [Identity]) -> bool {
    let launches = window
        .launches
        .iter()
        .filter(|launch| launch.graph_launch == 0);
    let eager: HashSet<_> = launches.map(|launch| launch.kernel as usize).collect();
    let mut names_by_shape = HashMap::<_, HashSet<&str>>::new();
    for (index, (kernel, identity)) in window.kernels.iter().zip(&*identities).enumerate() {
        let has_shape = kernel.gemm.is_some() || !kernel.tensor_maps.is_empty();
        let needs_none = matches!(
            identity.family,
            Family::Norm | Family::Sampling | Family::Elementwise
        );
        if has_shape && needs_none && eager.contains(&index) {
            names_by_shape
                .entry((kernel.gemm, &kernel.tensor_maps))
                .or_default()
                .insert(&kernel.name);
        }
    }
    let damaged = names_by_shape
        .values()
        .any(|names| names.len() >= MIN_SHARING_KERNELS);
    for (index, (kernel, identity)) in window.kernels.iter().zip(identities).enumerate() {
        if damaged && eager.contains(&index) {
            *identity = Identity::of(&Kernel {
                gemm: None,
                tensor_maps: Vec::new(),
                ..kernel.clone()
            });
            // A fill from the step's rows alone would hide that the window is damaged.
            identity.gemm.tile = None;
        }
    }
    damaged
}
