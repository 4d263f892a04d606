//! Ties a shape to the graph node or the launch that CUPTI's records will name.
//!
//! A graph replay calls no library, so a graph's shapes are learnt once, as it is captured.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex};

use crate::lock;
use crate::shapes::{self, Shape};

/// An engine's 70 graphs of a few hundred GEMMs each, with their clones, fit. Past a limit, further
/// kernels have no shape.
const MAX_NODES: usize = 200_000;
const MAX_LAUNCHES: usize = 65_536;
/// A destroyed node's records may still be on their way, so this many are kept.
const RETIRED_NODES: usize = 4096;

#[derive(Default)]
struct Known {
    nodes: HashMap<u64, Arc<Shape>>,
    retired: VecDeque<u64>,
    /// The key is the correlation id.
    launches: HashMap<u32, Arc<Shape>>,
}

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The last graph node that this thread made, with the epoch of the shapes.
    static NODE: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// cuBLAS can add a memset node between its log line and its kernel. So a node gets the shape only
/// when a launch turns out to have made it.
pub fn node_created(node: u64) {
    NODE.set(Some((shapes::epoch(), node)));
}

/// Instantiating a graph clones its nodes, and records name the clones.
pub fn node_cloned(original: u64, clone: u64) {
    let mut known = lock(&KNOWN);
    if let Some(shape) = known.nodes.get(&original).cloned() {
        known.add_node(clone, shape);
    }
}

pub fn node_ending(node: u64) {
    let mut known = lock(&KNOWN);
    if known.nodes.contains_key(&node) {
        known.retired.push_back(node);
    }
    if known.retired.len() > RETIRED_NODES
        && let Some(oldest) = known.retired.pop_front()
    {
        known.nodes.remove(&oldest);
    }
}

pub fn launched(correlation: u32) {
    let node = NODE.take().filter(|&(epoch, _)| epoch == shapes::epoch());
    let Some(shape) = shapes::take_pending().and_then(shapes::intern) else {
        return;
    };
    let mut known = lock(&KNOWN);
    match node {
        Some((_, node)) => known.add_node(node, shape),
        None if known.launches.len() < MAX_LAUNCHES => {
            _ = known.launches.insert(correlation, shape)
        }
        None => {}
    }
}

pub fn forget_launches() {
    lock(&KNOWN).launches = HashMap::new();
    shapes::forget_unused();
}

/// `node` is 0 for an eager launch.
pub fn shape_of(node: u64, correlation: u32) -> Option<Arc<Shape>> {
    let known = lock(&KNOWN);
    if node == 0 {
        known.launches.get(&correlation)
    } else {
        known.nodes.get(&node)
    }
    .cloned()
}

impl Known {
    fn add_node(&mut self, node: u64, shape: Arc<Shape>) {
        if self.nodes.len() < MAX_NODES {
            self.nodes.insert(node, shape);
        }
    }
}
