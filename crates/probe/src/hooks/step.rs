//! Where one step ends and the next begins, from the launches of one thread alone.
//!
//! A step opens with its first GEMM or graph, and runs on through the sampler and the preparation of
//! the next batch. With no sampler, it ends when a graph starts the model over. Launches that show
//! neither are cut into stretches, which are timed like steps and are not counted as forward passes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hopper_names::Marks;
use hopper_protocol::MAX_BATCHES;
use rustc_hash::FxHasher;

use super::graph::{Graph, GraphId};
use super::operands::Schedule;
use crate::host::process::coarse_now;

/// No forward pass has more launches, or takes longer to launch.
const PASS_LIMITS: (u64, Duration) = (8192, Duration::from_secs(5));
/// A stretch without attention is cut sooner, so that timing one costs little.
const STRETCH_LIMITS: (u64, Duration) = (1024, Duration::from_millis(100));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    ForwardPass,
    Stretch,
}

/// A step's first launch is all that is known when it must be decided whether to time it. That is
/// one of the graphs, or `None` for an eager kernel.
pub type Opening = Option<GraphId>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KindKey {
    /// A hash of the graphs that the step launches.
    pub graphs: u64,
    pub rows: Option<u32>,
    pub forward_pass: bool,
    pub has_requests: bool,
    pub long_queries: Option<bool>,
}

/// What an engine's kernels tell of a batch. It prepares one after the last step's sampler.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub requests: Option<u32>,
    pub schedules: [Option<Schedule>; MAX_BATCHES],
}

#[derive(Default)]
pub struct Step {
    pub opening: Opening,
    pub graphs: Vec<Arc<Graph>>,
    pub launches: u64,
    /// The calls of the host's. A graph launch is one.
    calls: u64,
    opened: Duration,
    rows: Option<u32>,
    has_gemm: bool,
    has_attention: bool,
    /// This is when the sampler was launched.
    pub sampled: Option<Instant>,
    pub batch: Batch,
    pub next_batch: Batch,
}

impl Step {
    /// Becomes the next step, with the batch that this one has prepared. The list of graphs keeps its memory.
    pub fn start_next(&mut self, opening: Opening) {
        let mut graphs = std::mem::take(&mut self.graphs);
        graphs.clear();
        *self = Self {
            opening,
            graphs,
            opened: coarse_now(),
            batch: self.next_batch,
            ..Self::default()
        };
    }

    /// Says whether the launch of a kernel belongs to the next step.
    #[inline(always)]
    pub fn ends_before_kernel(&self, marks: Marks) -> Option<End> {
        if self.has_sampled() {
            return (marks.gemm || marks.attention || self.calls >= PASS_LIMITS.0)
                .then_some(End::ForwardPass);
        }
        let (calls, age) = if self.has_attention {
            PASS_LIMITS
        } else {
            STRETCH_LIMITS
        };
        // The clock is read ever more rarely, since it would be most of the cost of a launch.
        let too_old =
            self.calls.is_power_of_two() && coarse_now().saturating_sub(self.opened) >= age;
        (self.calls >= calls || too_old).then_some(End::Stretch)
    }

    /// Says whether the launch of a graph belongs to the next step.
    pub fn ends_before_graph(&self, graph: &Graph) -> Option<End> {
        let starts_over = graph.marks.attention && self.has_attention
            || self.graphs.iter().any(|launched| launched.id == graph.id);
        match starts_over {
            _ if self.has_sampled() => Some(End::ForwardPass),
            true if self.has_attention => Some(End::ForwardPass),
            true => Some(End::Stretch),
            false => self.ends_before_kernel(graph.marks),
        }
    }

    #[inline(always)]
    pub fn add_kernel(&mut self, marks: Marks, grid: [u32; 3]) {
        // The norms of heads and the activations of experts have a multiple of the rows.
        if let Some(rows) = marks
            .row_grid
            .and_then(|kind| kind.rows(grid))
            .filter(|_| !self.has_sampled())
        {
            self.rows = Some(self.rows.map_or(rows, |known| known.min(rows)));
        }
        if let Some(request_grid) = marks.request_grid {
            self.batch_in_preparation().requests = request_grid.requests(grid);
        }
        self.add(marks, 1);
    }

    pub fn add_schedule(&mut self, schedule: Schedule) {
        let mut places = self.batch_in_preparation().schedules.iter_mut();
        if let Some(place) = places.find(|place| place.is_none_or(|known| known == schedule)) {
            *place = Some(schedule);
        }
    }

    fn batch_in_preparation(&mut self) -> &mut Batch {
        if self.has_sampled() {
            &mut self.next_batch
        } else {
            &mut self.batch
        }
    }

    pub fn has_attention_in_graph(&self) -> bool {
        self.graphs.iter().any(|graph| graph.marks.attention)
    }

    pub fn add_graph(&mut self, graph: Arc<Graph>) {
        self.add(graph.marks, graph.launches);
        self.graphs.push(graph);
    }

    fn add(&mut self, marks: Marks, launches: u64) {
        self.calls += 1;
        self.launches += launches;
        self.has_gemm |= marks.gemm;
        self.has_attention |= marks.attention;
        if marks.sampler && (self.has_gemm || self.has_attention) {
            self.sampled.get_or_insert_with(Instant::now);
        }
    }

    #[inline(always)]
    pub fn has_sampled(&self) -> bool {
        self.sampled.is_some()
    }

    pub fn kind(&self, end: End) -> KindKey {
        let mut graphs = FxHasher::default();
        self.opening.is_some().hash(&mut graphs);
        self.graphs
            .iter()
            .for_each(|graph| graph.id.hash(&mut graphs));
        let forward_pass = end == End::ForwardPass;
        let schedules = self.batch.schedules.iter().flatten();
        let longest_query = schedules.map(|schedule| schedule.longest_query).max();
        KindKey {
            has_requests: self.batch.requests.is_some(),
            long_queries: longest_query.map(|tokens| tokens > 1),
            graphs: graphs.finish(),
            rows: self.rows.filter(|_| forward_pass && self.graphs.is_empty()),
            forward_pass,
        }
    }
}
