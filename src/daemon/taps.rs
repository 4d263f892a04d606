//! This module passes the raw samples on to recorders.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::broadcast;

use crate::sample::{InitialState, Sample, size};

/// A recorder may fall this far behind, in samples and in bytes of probes' data.
const MAX_UNREAD: usize = 512;
const MAX_UNREAD_BYTES: usize = 48 << 20;

/// This struct holds copies of the raw samples, for `record`.
#[derive(Clone)]
pub struct Taps(Arc<Mutex<State>>);

struct State {
    initial_state: InitialState,
    samples: broadcast::Sender<Arc<Sample>>,
    /// These are the samples with probes' data that a recorder may still hold, and their sizes.
    unread: Vec<(Weak<Sample>, usize)>,
}

impl Default for Taps {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State {
            initial_state: InitialState::default(),
            samples: broadcast::Sender::new(MAX_UNREAD),
            unread: Vec::new(),
        })))
    }
}

impl Taps {
    /// Returns the samples that stand now, and all that come after them.
    pub fn open(&self) -> (Vec<Arc<Sample>>, broadcast::Receiver<Arc<Sample>>) {
        let state = self.state();
        (
            state.initial_state.samples().cloned().collect(),
            state.samples.subscribe(),
        )
    }

    pub(super) fn broadcast(&self, sample: Sample) {
        let sample = Arc::new(sample);
        let mut state = self.state();
        state.initial_state.note(&sample);
        if let bytes @ 1.. = size::of_event(&sample.event) {
            state.make_room(bytes);
            state.unread.push((Arc::downgrade(&sample), bytes));
        }
        // This fails only when nobody records.
        let _ = state.samples.send(sample);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Recordings that are too far behind end with the samples that they were given.
    fn make_room(&mut self, bytes: usize) {
        self.unread.retain(|(sample, _)| sample.strong_count() > 0);
        let unread: usize = self.unread.iter().map(|(_, bytes)| bytes).sum();
        if unread + bytes > MAX_UNREAD_BYTES {
            self.samples = broadcast::Sender::new(MAX_UNREAD);
            self.unread.clear();
        }
    }
}
