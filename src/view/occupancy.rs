//! Theoretical occupancy says how many blocks of a kernel fit on an SM, and which resources say so.

use hopper_protocol::{DeviceLimits, Kernel};
use serde::{Deserialize, Serialize};

use crate::card::Generation;

const WARP_THREADS: u64 = 32;
/// A warp's registers are allocated in these units, all in one of the SM's sub-partitions.
const REGISTER_UNIT: u64 = 256;
const SUB_PARTITIONS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Limiter {
    Registers,
    SharedMemory,
    Warps,
    Blocks,
    Clusters,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Occupancy {
    pub blocks_per_sm: u32,
    /// This many blocks would fit if clusters could be placed anywhere, which is what Nsight
    /// Compute reports.
    pub blocks_per_sm_unclustered: u32,
    /// This is the ratio of resident warps to the SM's maximum.
    pub ratio: f64,
    pub limiters: Vec<Limiter>,
}

/// Returns `None` for a launch that the device could not have run. Only Nsight Compute tells
/// `barriers`, the named barriers of a block.
pub fn occupancy(
    kernel: &Kernel,
    barriers: Option<u32>,
    device: &DeviceLimits,
) -> Option<Occupancy> {
    let warps = volume(kernel.block).div_ceil(WARP_THREADS);
    let warps_per_sm = u64::from(device.threads_per_sm) / WARP_THREADS;
    let mut limits = [
        (Limiter::Registers, by_registers(kernel, warps, device)),
        (Limiter::SharedMemory, by_shared_memory(kernel, device)),
        (Limiter::Warps, Some(warps_per_sm.checked_div(warps)?)),
        (Limiter::Blocks, Some(by_block_slots(barriers, device))),
    ];
    let mut unclustered = limits
        .iter()
        .filter_map(|&(_, limit)| limit)
        .min()
        .filter(|&blocks| blocks > 0)?;
    // Where the driver fits fewer blocks than any resource explains, named barriers take up the slots.
    let by_driver = kernel.max_active_blocks.map(u64::from);
    if let Some(blocks) = by_driver.filter(|blocks| (1..unclustered).contains(blocks)) {
        let [.., (_, by_slots)] = &mut limits;
        (*by_slots, unclustered) = (by_driver, blocks);
    }
    // The driver's count of clusters already obeys the other limits, so a tie with it says nothing.
    let (blocks, limiters) =
        match by_clusters(kernel, device).filter(|&blocks| blocks < unclustered) {
            Some(blocks) => (blocks, vec![Limiter::Clusters]),
            None => {
                let binding = limits
                    .iter()
                    .filter(|&&(_, limit)| limit == Some(unclustered));
                (unclustered, binding.map(|&(limiter, _)| limiter).collect())
            }
        };
    Some(Occupancy {
        blocks_per_sm: blocks.try_into().ok()?,
        blocks_per_sm_unclustered: unclustered.try_into().ok()?,
        ratio: (blocks * warps) as f64 / warps_per_sm as f64,
        limiters,
    })
}

/// Returns the threads of a block, or the blocks of a grid or cluster.
pub fn volume(dimensions: [u32; 3]) -> u64 {
    dimensions
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul)
}

fn by_registers(kernel: &Kernel, warps: u64, device: &DeviceLimits) -> Option<u64> {
    let per_warp = (u64::from(kernel.registers) * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
    let warps_per_partition =
        (u64::from(device.registers_per_sm) / SUB_PARTITIONS).checked_div(per_warp)?;
    (warps_per_partition * SUB_PARTITIONS).checked_div(warps)
}

fn by_shared_memory(kernel: &Kernel, device: &DeviceLimits) -> Option<u64> {
    let unit = Generation::of(device.compute_capability).shared_unit_bytes;
    let wanted = u64::from(kernel.shared_bytes) + u64::from(device.reserved_shared_bytes_per_block);
    let per_block = wanted.next_multiple_of(unit);
    let capacity = u64::from(device.shared_bytes_per_sm);
    let carve_out = kernel
        .shared_config_bytes
        .map(u64::from)
        .filter(|bytes| (per_block..=capacity).contains(bytes));
    carve_out.unwrap_or(capacity).checked_div(per_block)
}

fn by_block_slots(barriers: Option<u32>, device: &DeviceLimits) -> u64 {
    let slots = u64::from(device.blocks_per_sm);
    let available = slots * Generation::of(device.compute_capability).barriers_per_block_slot;
    barriers
        .and_then(|used| available.checked_div(used.into()))
        .map_or(slots, |blocks| blocks.min(slots))
}

fn by_clusters(kernel: &Kernel, device: &DeviceLimits) -> Option<u64> {
    let resident = volume(kernel.cluster?).saturating_mul(kernel.max_active_clusters?.into());
    (resident > 0 && device.sms > 0).then(|| resident.div_ceil(device.sms.into()))
}
