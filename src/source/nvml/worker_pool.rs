//! The pool runs the threads that call the driver, and notices when they hang.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::session::Session;
use super::worker_handle::{Progress, WorkerHandle};
use super::{error, reader, xid};
use crate::source::device::{remedy, round_timeout, spawn};

/// Threads get this long to end once they are told to stop. One that hangs is left behind, and
/// keeps its place.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

struct Worker {
    thread: JoinHandle<()>,
    /// This is `None` once the thread has been told to stop.
    ticks: Option<SyncSender<()>>,
    progress: Arc<Mutex<Progress>>,
}

impl Worker {
    fn start(session: &Arc<Session>, index: u32, job: Job) -> Option<Self> {
        let (sender, ticks) = mpsc::sync_channel(1);
        let progress = Arc::<Mutex<Progress>>::default();
        let session = session.clone();
        let handle = WorkerHandle::new(index, ticks, progress.clone());
        let thread = match job {
            Job::Read => spawn(format!("nvml-{index}"), move || {
                reader::run(&session, &handle)
            }),
            Job::WatchXids => spawn(format!("nvml-xid-{index}"), move || {
                xid::run(&session, &handle)
            }),
        }?;
        Some(Self {
            thread,
            ticks: Some(sender),
            progress,
        })
    }

    fn progress(&self) -> Progress {
        self.progress
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn is_hung(&self, session: &Session) -> bool {
        let limit = round_timeout(session.context.settings.interval);
        !self.thread.is_finished()
            && self
                .progress()
                .busy_since
                .is_some_and(|since| since.elapsed() > limit)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    WatchXids,
    Read,
}

/// The pool has at most one thread per GPU and job, however long it hangs and however often the
/// library is reopened.
#[derive(Default)]
pub struct WorkerPool {
    workers: BTreeMap<(Job, u32), Worker>,
    /// A GPU failed or is missing, and only `nvmlInit` looks for GPUs.
    needs_rescan: bool,
}

impl WorkerPool {
    pub fn round(&mut self, session: &Arc<Session>) {
        self.workers
            .retain(|_, worker| !worker.thread.is_finished());
        for key in [Job::WatchXids, Job::Read]
            .into_iter()
            .flat_map(|job| (0..session.count).map(move |i| (job, i)))
        {
            if !self.workers.contains_key(&key) {
                self.workers
                    .extend(Worker::start(session, key.1, key.0).map(|worker| (key, worker)));
            }
        }
        self.inspect(session);
        for ticks in self
            .workers
            .values()
            .filter_map(|worker| worker.ticks.as_ref())
        {
            // A full queue means that the thread is still on an earlier round.
            let _ = ticks.try_send(());
        }
    }

    /// A hung thread keeps the library initialized, so reopening would change nothing, and could hang too.
    pub fn wants_reopening(&self, session: &Session) -> bool {
        (self.needs_rescan || session.is_stale())
            && !self.workers.values().any(|worker| worker.is_hung(session))
    }

    pub fn stop(&mut self) {
        self.needs_rescan = false;
        self.workers
            .values_mut()
            .for_each(|worker| worker.ticks = None);
        let start = Instant::now();
        while self
            .workers
            .values()
            .any(|worker| !worker.thread.is_finished())
            && start.elapsed() < STOP_TIMEOUT
        {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Reports what the readers cannot: that they hang, or that no reader has found a known GPU.
    fn inspect(&mut self, session: &Session) {
        let mut missing = session.inventory.uuids();
        let mut unattributed = None;
        let mut settled = true;
        let mut failed = false;
        for (&(_, index), worker) in self
            .workers
            .iter()
            .filter(|((job, _), _)| *job == Job::Read)
        {
            let Progress { uuid, failure, .. } = worker.progress();
            let hang = worker.is_hung(session).then(error::gpu_hangs);
            failed |= failure.is_some();
            missing.retain(|known| Some(known) != uuid.as_ref());
            match (uuid, hang, failure) {
                (Some(uuid), Some(hang), _) => session.inventory.set(&uuid, hang),
                (Some(_), None, _) => {}
                (None, Some(health), _) | (None, None, Some(health)) => {
                    unattributed = Some(error::of_unknown_gpu(index, &health))
                }
                (None, None, None) => settled = false,
            }
        }
        self.needs_rescan = failed || (settled && !missing.is_empty());
        if settled {
            for uuid in &missing {
                session.inventory.set(uuid, remedy::gpu_missing());
            }
            session.inventory.set_unattributed(unattributed);
        }
    }
}
