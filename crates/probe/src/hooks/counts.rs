//! Counts that only the device knows: the lengths of a step's sequences, and the blocks that its experts ran.
//!
//! They are fetched in the host's own stream, beside the kernel that reads them, and only from addresses that
//! the driver knows. The host's memory is never written.

use hopper_cupti::Cuda;
use hopper_cupti::driver::Stream;
use hopper_protocol::{AttentionBatch, ExpertCall, StepDetail, TritonCall};

use super::operands::{Experts, Keys, Operands, Schedule};
use super::stamps::{Slots, Stamps};

/// The lengths of one batch, on their way to the host.
pub struct Lengths {
    pub schedule: Schedule,
    query_starts: Slots,
    keys: Slots,
}

impl Lengths {
    pub fn fetch(stamps: &Stamps, schedule: Schedule, stream: Stream) -> Option<Self> {
        let count = schedule.sequences as usize;
        let (keys, key_count) = match schedule.keys {
            Keys::Lengths(address) => (address, count),
            Keys::Starts(address) => (address, count + 1),
        };
        Some(Self {
            schedule,
            query_starts: stamps.fetch_integers(schedule.query_starts, count + 1, stream)?,
            keys: stamps.fetch_integers(keys, key_count, stream)?,
        })
    }

    /// A later stamp of the same stream must have arrived.
    pub fn read(&self, stamps: &Stamps) -> Option<AttentionBatch> {
        let count = self.schedule.sequences as usize;
        let differences = |starts: Vec<u32>| -> Option<Vec<u32>> {
            let pairs = starts.windows(2).take(count);
            pairs.map(|pair| pair[1].checked_sub(pair[0])).collect()
        };
        let queries = differences(stamps.read_integers(&self.query_starts)?)?;
        let keys = match (self.schedule.keys, stamps.read_integers(&self.keys)?) {
            (Keys::Lengths(_), lengths) => lengths,
            (Keys::Starts(_), starts) => differences(starts)?,
        };
        let sequences = queries.into_iter().zip(keys).map(<[u32; 2]>::from);
        Some(AttentionBatch {
            tile: self.schedule.tile,
            heads: self.schedule.heads,
            group: self.schedule.group,
            sequences: sequences.filter(|sizes| !sizes.contains(&0)).collect(),
        })
    }
}

/// These are experts whose counts lie at addresses that the driver knows.
#[derive(Clone, Copy)]
pub struct Checked(Experts);

impl Experts {
    pub fn checked(self, cuda: &Cuda) -> Option<Checked> {
        let valid = cuda.holds_integers(self.padded_rows, 1)
            && cuda.holds_integers(self.block_experts, self.max_blocks as usize);
        valid.then_some(Checked(self))
    }
}

impl Checked {
    /// Returns the arguments of `hopper_count_experts`, which stores its counts at `slot`.
    pub fn arguments(&self, slot: u64) -> [u64; 5] {
        let Self(experts) = self;
        [
            slot,
            experts.padded_rows,
            experts.block_experts,
            experts.tile[0].into(),
            experts.max_blocks.into(),
        ]
    }

    /// `counts` is the word that it has stored.
    pub fn read(self, counts: u64) -> Read {
        let Self(experts) = self;
        let field = |index: u32| (counts >> (20 * index)) as u32 & 0xf_ffff;
        Read::Experts(ExpertCall {
            launch: 0,
            features: experts.features,
            depth: experts.depth,
            tile: experts.tile,
            routed_rows: experts.routed_rows,
            blocks: field(0),
            local_blocks: field(1),
            experts: field(2),
        })
    }
}

/// What was read of one launch, whose place in its step is not known yet.
#[derive(Clone, Copy)]
pub enum Read {
    Experts(ExpertCall),
    Gemm([u32; 3]),
}

impl Read {
    /// Returns what needs no count from the device.
    pub fn of_arguments(operands: Operands) -> Option<Self> {
        match operands {
            Operands::Gemm(sizes) => Some(Self::Gemm(sizes)),
            _ => None,
        }
    }

    pub fn add_to(self, detail: &mut StepDetail, launch: u32) {
        match self {
            Self::Experts(call) => detail.experts.push(ExpertCall { launch, ..call }),
            Self::Gemm(sizes) => detail.gemms.push(TritonCall { launch, sizes }),
        }
    }
}
