//! A session holds the library, from `nvmlInit` to `nvmlShutdown`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nvml_wrapper::Nvml;

use super::error;
use crate::sample::Health;
use crate::source::device::{Inventory, check_access};
use crate::source::{Context, Hold};

/// This is how long the first inventory waits for a GPU that is slow to say what it is.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(1);

/// The last thread to drop it shuts NVML down, and only then lets go of the gate.
pub struct Session {
    pub nvml: Nvml,
    pub context: Context,
    pub inventory: Arc<Inventory>,
    pub count: u32,
    pub driver_version: Option<String>,
    /// No reading stands from an earlier session, so a partial one is better than none.
    pub fresh: bool,
    /// Each flag says that its GPU has had an XID since the library was opened.
    xid: Vec<AtomicBool>,
    /// A GPU's counters have stopped without one.
    has_frozen_gpm: AtomicBool,
    /// This says why the last attempt to replace this session was given up.
    cannot_reopen: Mutex<Option<Health>>,
    discovered: (Mutex<BTreeSet<u32>>, Condvar),
    _hold: Arc<Hold>,
}

impl Session {
    pub fn open(
        context: &Context,
        inventory: &Arc<Inventory>,
        hold: &Arc<Hold>,
        fresh: bool,
    ) -> Result<Self, Health> {
        let (nvml, count) = initialize(context)?;
        Ok(Self {
            driver_version: nvml.sys_driver_version().ok(),
            nvml,
            context: context.clone(),
            inventory: inventory.clone(),
            count,
            fresh,
            xid: (0..count).map(|_| AtomicBool::default()).collect(),
            has_frozen_gpm: AtomicBool::default(),
            cannot_reopen: Mutex::default(),
            discovered: Default::default(),
            _hold: hold.clone(),
        })
    }

    /// Opens the library beside this session, to learn whether closing this one would lose the GPUs.
    pub fn can_be_replaced(&self) -> bool {
        let failure = check_access()
            .and_then(|()| initialize(&self.context))
            .err();
        *self.cannot_reopen() = failure.as_ref().map(error::cannot_reopen);
        failure.is_none()
    }

    pub fn cannot_reopen(&self) -> MutexGuard<'_, Option<Health>> {
        self.cannot_reopen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Says that a GPU was registered or could not be. On a fresh start, it waits briefly for the
    /// others, so that the first inventory is whole.
    pub fn wait_for_discovery(&self, index: u32) {
        let (discovered, changed) = &self.discovered;
        let mut discovered = discovered.lock().unwrap_or_else(PoisonError::into_inner);
        if discovered.insert(index) && self.fresh {
            changed.notify_all();
            drop(
                changed.wait_timeout_while(discovered, DISCOVERY_TIMEOUT, |discovered| {
                    discovered.len() < self.count as usize
                }),
            );
        }
    }

    pub fn note_xid(&self, index: u32) {
        self.xid[index as usize].store(true, Ordering::Relaxed);
    }

    pub fn note_frozen_gpm(&self) {
        self.has_frozen_gpm.store(true, Ordering::Relaxed);
    }

    pub fn had_xid(&self, index: u32) -> bool {
        self.xid[index as usize].load(Ordering::Relaxed)
    }

    /// After an XID, and at times without one, the library can go on answering with zeros until it is opened again.
    pub fn is_stale(&self) -> bool {
        self.has_frozen_gpm.load(Ordering::Relaxed)
            || (0..self.count).any(|index| self.had_xid(index))
    }
}

/// Returns the library and its number of GPUs.
fn initialize(context: &Context) -> Result<(Nvml, u32), Health> {
    let library = &context.settings.nvml.library;
    let cannot_open = |error| error::cannot_open(&error, library);
    let nvml = Nvml::builder()
        .lib_path(library.as_os_str())
        .init()
        .map_err(cannot_open)?;
    match nvml.device_count().map_err(cannot_open)? {
        0 => Err(error::no_gpu()),
        count => Ok((nvml, count)),
    }
}
