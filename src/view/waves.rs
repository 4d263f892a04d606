//! Waves say how many rounds the SMs need for a launch, and how full those rounds are.

use crate::kernel::{Shape, Tile};

/// Returns the blocks that the device holds at once.
pub fn slots(sms: u32, blocks_per_sm: u32) -> u64 {
    u64::from(sms) * u64::from(blocks_per_sm)
}

pub fn waves(blocks: u64, slots: u64) -> Option<f64> {
    (blocks > 0 && slots > 0).then(|| blocks as f64 / slots as f64)
}

pub fn wave_efficiency(work: u64, slots: u64) -> Option<f64> {
    let waves = waves(work, slots)?;
    Some((waves / work.div_ceil(slots) as f64).min(1.0))
}

/// Returns tiles × K-splits. A persistent kernel launches a block per slot at most, so its grid
/// hides them.
pub fn persistent_work(shape: &Shape, tile: &Tile) -> Option<u64> {
    let counts = [
        shape.rows?.div_ceil(tile.rows),
        shape.features?.div_ceil(tile.features),
        shape.batch,
        shape.splits,
    ];
    tile.persistent.then(|| {
        counts
            .into_iter()
            .map(u64::from)
            .fold(1, u64::saturating_mul)
    })
}
