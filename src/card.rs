//! What differs by GPU: by generation, which its compute capability tells, and by card, which its name does.

use serde::Serialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

/// The properties of a generation that no device attribute tells, and those that a report may lack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation {
    /// An SM's threads, blocks, registers and bytes of shared memory.
    pub sm_limits: Option<[u32; 4]>,
    /// Shared memory is allocated in these units, after the driver's reserve for each block.
    pub shared_unit_bytes: u64,
    pub reserved_shared_bytes: u32,
    pub barriers_per_block_slot: u64,
    pub has_wgmma: bool,
    pub has_fp8: bool,
}

impl Generation {
    pub fn of(compute_capability: [u32; 2]) -> Self {
        let sm =
            |threads, blocks, shared_kib: u32| Some([threads, blocks, 65_536, shared_kib << 10]);
        let (sm_limits, barriers_per_block_slot) = match compute_capability {
            [7, 0] => (sm(2048, 32, 96), 2),
            [7, 5] => (sm(1024, 16, 64), 2),
            [8, 0] => (sm(2048, 32, 164), 2),
            [8, 6] => (sm(1536, 16, 100), 1),
            [8, 9] | [12, 0] => (sm(1536, 24, 100), 1),
            [9, 0] | [10, 0] => (sm(2048, 32, 228), 2),
            [..=7, _] => (None, 2),
            _ => (None, 1),
        };
        let [major, _] = compute_capability;
        Self {
            sm_limits,
            shared_unit_bytes: if major >= 8 { 128 } else { 256 },
            reserved_shared_bytes: if major >= 8 { 1024 } else { 0 },
            barriers_per_block_slot,
            has_wgmma: major == 9,
            has_fp8: compute_capability >= [8, 9],
        }
    }
}

/// `mma.sync` holds Hopper's tensor cores this many times as long as `wgmma` does for the same operations.
pub const MMA_SYNC_CYCLES: f64 = 1.5;
/// A Hopper SM does so many dense operations in 16 bits in a cycle in which its tensor cores are active.
pub const OPERATIONS_PER_CYCLE: f64 = 4096.0;
/// These were measured with GEMMs of known size, as `validation/fill.py` does.
const H100_CLOCK: Option<f64> = Some(0.96);
const H200_CLOCK: Option<f64> = Some(0.91);

/// The first row whose words all occur in a card's name gives its dense BF16 TFLOP/s, its TB/s and its busy clock.
const CARDS: &[(&[&str], f64, f64, Option<f64>)] = &[
    (&["GH200", "144G"], 989.4, 4.9, H200_CLOCK),
    (&["GH200"], 989.4, 4.0, H200_CLOCK),
    (&["H200", "NVL"], 835.5, 4.8, H200_CLOCK),
    (&["H200"], 989.4, 4.8, H200_CLOCK),
    (&["H100", "NVL"], 835.5, 3.9, H100_CLOCK),
    (&["H100", "PCIE"], 756.5, 2.0, H100_CLOCK),
    (&["H100"], 989.4, 3.35, H100_CLOCK),
    (&["H800", "NVL"], 835.5, 3.9, H100_CLOCK),
    (&["H800", "PCIE"], 756.5, 2.0, H100_CLOCK),
    (&["H800"], 989.4, 3.35, H100_CLOCK),
    // Its tensor cores are slowed, and how their activity counts that is not known.
    (&["H20", "3E"], 148.0, 4.8, None),
    (&["H20"], 148.0, 4.0, None),
    (&["A100", "40GB"], 312.0, 1.555, None),
    (&["A100", "PCIE"], 312.0, 1.935, None),
    (&["A100"], 312.0, 2.039, None),
    (&["L40S"], 362.0, 0.864, None),
    (&["B200"], 2250.0, 7.7, None),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peaks {
    /// These are dense operations in 16 bits. In 8 bits there are twice as many.
    pub operations_per_second: f64,
    pub bytes_per_second: f64,
    /// While GEMMs run, the SMs have only this share of the clock that the driver reports.
    pub busy_clock: Option<f64>,
}

impl Peaks {
    pub fn named(card: &str) -> Option<Self> {
        let card = card.to_ascii_uppercase();
        let has = |word: &&str| card.split([' ', '-']).any(|own| own == *word);
        let &(_, operations, bytes, busy_clock) =
            CARDS.iter().find(|(words, ..)| words.iter().all(has))?;
        Some(Self {
            operations_per_second: operations * 1e12,
            bytes_per_second: bytes * 1e12,
            busy_clock,
        })
    }
}

/// The SXM cards that a step can be predicted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, IntoStaticStr, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Card {
    H100,
    H200,
}

impl Card {
    /// Returns the memory that the driver reports.
    pub fn memory_bytes(self) -> f64 {
        match self {
            Self::H100 => 85.5e9,
            Self::H200 => 150.7e9,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Peaks;

    #[test]
    fn a_card_is_known_by_whole_words_of_its_name() {
        let bandwidth =
            |name| Peaks::named(name).map(|peaks| (peaks.bytes_per_second / 1e9).round());
        assert_eq!(bandwidth("NVIDIA H20"), Some(4000.0));
        assert_eq!(bandwidth("NVIDIA H20-3e"), Some(4800.0));
        assert_eq!(bandwidth("NVIDIA H800 PCIe"), Some(2000.0));
        assert_eq!(bandwidth("NVIDIA A100-SXM4-40GB"), Some(1555.0));
        assert_eq!(bandwidth("NVIDIA A100 80GB PCIe"), Some(1935.0));
        assert_eq!(bandwidth("NVIDIA RTX A1000"), None);
        assert_eq!(bandwidth("NVIDIA GB200"), None);
    }
}
