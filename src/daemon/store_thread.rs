//! The store's thread takes in samples and publishes snapshots.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{broadcast, mpsc};
use tokio::time::{Instant, timeout_at};

use crate::export::Latest;
use crate::sample::{InitialState, Sample};
use crate::settings::Settings;
use crate::source::{Context, vital};
use crate::store::Store;

/// The samples of a round come close together. One snapshot covers those within this time.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
/// This is how far a recorder may fall behind.
const TAP_CAPACITY: usize = 512;

/// This struct holds copies of the raw samples, for `record`.
#[derive(Clone)]
pub struct Taps {
    initial_state: Arc<Mutex<InitialState>>,
    samples: broadcast::Sender<Arc<Sample>>,
}

impl Default for Taps {
    fn default() -> Self {
        Self {
            initial_state: Arc::default(),
            samples: broadcast::Sender::new(TAP_CAPACITY),
        }
    }
}

impl Taps {
    /// Returns the samples that stand now, and all that come after them.
    pub fn open(&self) -> (Vec<Arc<Sample>>, broadcast::Receiver<Arc<Sample>>) {
        let initial_state = self.initial_state();
        (
            initial_state.samples().cloned().collect(),
            self.samples.subscribe(),
        )
    }

    fn broadcast(&self, sample: Sample) {
        let sample = Arc::new(sample);
        let mut initial_state = self.initial_state();
        initial_state.note(&sample);
        // This fails only when nobody records.
        let _ = self.samples.send(sample);
    }

    fn initial_state(&self) -> MutexGuard<'_, InitialState> {
        self.initial_state
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Time is that of `live`, or else that of the last sample: a recording's end state stays as it is.
pub fn start(
    settings: &Settings,
    store: Store,
    samples: mpsc::Receiver<Sample>,
    live: Option<Context>,
    taps: Taps,
) -> std::io::Result<Latest> {
    let latest = Latest::new(settings, store.snapshot(0.0));
    let store_thread = StoreThread {
        store,
        samples,
        live,
        taps,
        latest: latest.clone(),
        last_at: 0.0,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    let heartbeat = settings.interval * 2;
    std::thread::Builder::new()
        .name("store".into())
        .spawn(move || runtime.block_on(vital::task(store_thread.run(heartbeat))))?;
    Ok(latest)
}

struct StoreThread {
    store: Store,
    samples: mpsc::Receiver<Sample>,
    live: Option<Context>,
    taps: Taps,
    latest: Latest,
    last_at: f64,
}

impl StoreThread {
    /// Publishes at least once per `heartbeat`, which shows that it is alive.
    async fn run(mut self, heartbeat: Duration) {
        let mut wait = heartbeat;
        while self.take_samples(wait).await {
            wait = self
                .publish()
                .map_or(heartbeat, |expiry| expiry.min(heartbeat));
        }
        self.publish();
        tracing::info!("the recording has ended; its last state stays");
        loop {
            tokio::time::sleep(heartbeat).await;
            self.publish();
        }
    }

    /// Returns soon after the first sample, or after `wait`. Returns false when no more can come.
    async fn take_samples(&mut self, wait: Duration) -> bool {
        let mut deadline = Instant::now() + wait;
        while let Ok(next) = timeout_at(deadline, self.samples.recv()).await {
            let Some(sample) = next else { return false };
            self.store.apply(&sample);
            self.last_at = sample.at;
            self.taps.broadcast(sample);
            deadline = deadline.min(Instant::now() + BATCH_WINDOW);
            if deadline <= Instant::now() {
                break;
            }
        }
        true
    }

    /// Returns the time until a live value expires.
    fn publish(&self) -> Option<Duration> {
        let live = self.live.as_ref().map(Context::now);
        self.latest
            .set_needs_restart(self.live.as_ref().and_then(Context::needs_restart));
        self.latest
            .publish(self.store.snapshot(live.unwrap_or(self.last_at)));
        let expiry = self.store.next_expiry(live?)? - live?;
        Some(Duration::try_from_secs_f64(expiry).ok()? + Duration::from_millis(1))
    }
}
