//! What a thread has said about its next kernel: the cuBLASLt call, or the tensor maps.
//!
//! Listening costs a few microseconds a GEMM, so it happens only while someone has a [`Watch`].

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use hopper_protocol::{GemmCall, MAX_TENSOR_MAPS, TensorMap};

use crate::host::{cublas, process};
use crate::lock;

/// Past this many distinct shapes in use, further kernels have none.
const MAX_SHAPES: usize = 8192;

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub gemm: Option<GemmCall>,
    pub tensor_maps: Vec<TensorMap>,
}

/// Each distinct shape is kept once, so equal shapes have one address.
static SHAPES: LazyLock<Mutex<HashSet<Arc<Shape>>>> = LazyLock::new(Mutex::default);
static WATCHES: AtomicUsize = AtomicUsize::new(0);
/// It keeps the logger's switch in step with [`WATCHES`].
static SWITCH: Mutex<()> = Mutex::new(());
/// It grows when watching starts: a shape noted just before watching last ended has missed its kernel.
static EPOCH: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The shape of this thread's next kernel, with the epoch in which it was noted.
    static PENDING: RefCell<Option<(u64, Shape)>> = const { RefCell::new(None) };
}

pub struct Watch(());

impl Watch {
    pub fn start() -> Self {
        let _switch = lock(&SWITCH);
        if WATCHES.fetch_add(1, Relaxed) == 0 {
            EPOCH.fetch_add(1, Relaxed);
        }
        cublas::log_shapes(Some(note_gemm));
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if process::is_forked_child() {
            return;
        }
        let _switch = lock(&SWITCH);
        if WATCHES.fetch_sub(1, Relaxed) == 1 {
            cublas::log_shapes(None);
        }
    }
}

pub fn is_watched() -> bool {
    WATCHES.load(Relaxed) > 0
}

pub fn epoch() -> u64 {
    EPOCH.load(Relaxed)
}

fn note_gemm(gemm: GemmCall) {
    note(|shape| {
        *shape = Shape {
            gemm: Some(gemm),
            tensor_maps: Vec::new(),
        }
    });
}

pub fn note_tensor_map(map: TensorMap) {
    note(|shape| {
        if shape.gemm.is_none() && shape.tensor_maps.len() < MAX_TENSOR_MAPS {
            shape.tensor_maps.push(map);
        }
    });
}

fn note(change: impl FnOnce(&mut Shape)) {
    let mut shape = take_pending().unwrap_or_default();
    change(&mut shape);
    let _ = PENDING.try_with(|pending| pending.replace(Some((epoch(), shape))));
}

/// Takes the shape of the kernel that this thread is launching.
pub fn take_pending() -> Option<Shape> {
    let (noted, shape) = PENDING.try_with(RefCell::take).ok()??;
    (noted == epoch()).then_some(shape)
}

pub fn intern(shape: Shape) -> Option<Arc<Shape>> {
    let mut shapes = lock(&SHAPES);
    if let Some(known) = shapes.get(&shape) {
        return Some(Arc::clone(known));
    }
    let shape = (shapes.len() < MAX_SHAPES).then(|| Arc::new(shape))?;
    shapes.insert(Arc::clone(&shape));
    Some(shape)
}

pub fn forget_unused() {
    lock(&SHAPES).retain(|shape| Arc::strong_count(shape) > 1);
}
