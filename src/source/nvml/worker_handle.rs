//! A worker thread takes its rounds from the pool, and reports its progress, through its handle.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::sample::Health;

#[derive(Clone, Default)]
pub struct Progress {
    /// This is the GPU that this thread last found at its index.
    pub uuid: Option<String>,
    pub failure: Option<Health>,
    pub busy_since: Option<Instant>,
}

/// The handle is a worker thread's end of its link to the pool.
pub struct WorkerHandle {
    pub index: u32,
    ticks: Receiver<()>,
    progress: Arc<Mutex<Progress>>,
}

impl WorkerHandle {
    pub fn new(index: u32, ticks: Receiver<()>, progress: Arc<Mutex<Progress>>) -> Self {
        Self {
            index,
            ticks,
            progress,
        }
    }

    /// Waits for the next round. Returns false when the thread is told to stop.
    pub fn next_round(&self) -> bool {
        self.progress().busy_since = None;
        let running = self.ticks.recv().is_ok();
        self.progress().busy_since = Some(Instant::now());
        running
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
