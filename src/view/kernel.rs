//! Every view of one kernel, from its launch geometry and shape.

use hopper_protocol::{DeviceLimits, Kernel};
use serde::{Deserialize, Serialize};

use super::occupancy::{Limiter, occupancy, volume};
use super::{coverage, fill, l2_fit, waves};
use crate::kernel::{Axis, Family, Gemm, Identity};

/// Unknown is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelViews {
    /// Demangled.
    pub name: String,
    pub family: Family,
    pub blocks: u64,
    pub sms: u32,
    pub blocks_per_sm: Option<u32>,
    pub theoretical_occupancy: Option<f64>,
    /// Every resource that sets `blocks_per_sm`.
    pub limiters: Vec<Limiter>,
    pub sm_coverage: Option<f64>,
    /// As Nsight Compute counts them.
    pub waves: Option<f64>,
    pub wave_efficiency: Option<f64>,
    /// Token rows, output features and K of a GEMM.
    pub rows: Option<u64>,
    pub features: Option<u64>,
    pub depth: Option<u64>,
    /// Token rows by features; for an unknown `token_axis`, M by N.
    #[serde(default)]
    pub tile: Option<[u32; 2]>,
    #[serde(default)]
    pub token_axis: Option<Axis>,
    pub fragment_fill: Option<f64>,
    pub fragment_fill_m64: Option<f64>,
    pub l2_fit: Option<f64>,
}

impl KernelViews {
    /// `gemm` is the identity's, with what the kernel's step adds to it.
    pub fn of(
        kernel: &Kernel,
        identity: &Identity,
        gemm: &Gemm,
        barriers: Option<u32>,
        device: &DeviceLimits,
    ) -> Self {
        let blocks = volume(kernel.grid);
        let occupancy = occupancy(kernel, barriers, device);
        let occupancy = occupancy.as_ref();
        let hopper = device.compute_capability[0] == 9;
        let fragments = identity.work.uses_fragments();
        let tile = gemm.placed_tile().filter(|tile| fragments && (hopper || !tile.hopper_only));
        let (shape, oriented) = (&gemm.shape, gemm.oriented_shape());
        let work = tile.and_then(|tile| waves::persistent_work(shape, &tile)).unwrap_or(blocks);
        let slots = |blocks_per_sm| waves::slots(device.sms, blocks_per_sm);
        Self {
            name: identity.name.clone(),
            family: identity.family,
            blocks,
            sms: device.sms,
            blocks_per_sm: occupancy.map(|fit| fit.blocks_per_sm),
            theoretical_occupancy: occupancy.map(|fit| fit.ratio),
            limiters: occupancy.map(|fit| fit.limiters.clone()).unwrap_or_default(),
            sm_coverage: coverage::sm_coverage(blocks, device.sms),
            waves: occupancy.and_then(|fit| waves::waves(blocks, slots(fit.blocks_per_sm_unclustered))),
            wave_efficiency: occupancy.and_then(|fit| waves::wave_efficiency(work, slots(fit.blocks_per_sm))),
            rows: oriented.rows.map(u64::from),
            features: oriented.features.map(u64::from),
            depth: shape.depth.map(u64::from),
            tile: gemm.tile.map(|tile| [tile.rows, tile.features]),
            token_axis: gemm.axis,
            fragment_fill: tile.and_then(|tile| fill::fragment_fill(shape, &tile)),
            fragment_fill_m64: oriented.rows.filter(|_| hopper && fragments).map(fill::fragment_fill_m64),
            l2_fit: l2_fit::l2_fit(shape, device.l2_bytes),
        }
    }
}
