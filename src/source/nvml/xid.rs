//! This thread collects one GPU's XIDs. It is apart from the reader because the XID that explains a
//! hang comes while the reader hangs.

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, EventSet};

use super::error::is_unsupported;
use super::session::Session;
use super::worker_handle::WorkerHandle;
use crate::sample::Event;
use crate::source::device::unix_now;

/// The rest of a storm stays in the driver's queue for the next round.
const MAX_PER_ROUND: usize = 64;

/// This is NVML's code for an XID that it cannot name.
const UNKNOWN_XID: u64 = 999;

pub fn run(session: &Session, handle: &WorkerHandle) {
    let mut watch = None;
    let mut supported = true;
    let report = |(uuid, watch): &(String, XidWatcher)| {
        watch.drain(|code| {
            session.context.send(Event::Xid {
                uuid: uuid.clone(),
                code,
                unix_seconds: unix_now(),
            })
        })
    };
    while handle.next_round() {
        if watch.is_none() && supported {
            let gpu = session.nvml.device_by_index(handle.index);
            match gpu
                .and_then(|gpu| Ok((gpu.uuid()?, XidWatcher::open(session, handle.index, &gpu)?)))
            {
                Ok(opened) => watch = Some(opened),
                Err(error) if is_unsupported(&error) => {
                    tracing::warn!(gpu = handle.index, %error, "XIDs cannot be watched");
                    supported = false;
                }
                Err(_) => {}
            }
        }
        watch = watch.filter(|watch| report(watch).is_ok());
    }
    // Closing the set discards its queue.
    watch.inspect(|watch| drop(report(watch)));
}

/// A watcher has a queue of one GPU's XIDs. Each watcher gets all of them.
pub struct XidWatcher<'a> {
    session: &'a Session,
    index: u32,
    events: EventSet<'a>,
}

impl<'a> XidWatcher<'a> {
    pub fn open(session: &'a Session, index: u32, gpu: &Device<'a>) -> Result<Self, NvmlError> {
        let events = gpu.register_events(
            EventTypes::CRITICAL_XID_ERROR,
            session.nvml.create_event_set()?,
        );
        Ok(Self {
            session,
            index,
            events: events.map_err(|failure| failure.error)?,
        })
    }

    /// Empties the queue without waiting, and tells the session of what was in it.
    pub fn drain(&self, mut each: impl FnMut(u64)) -> Result<(), NvmlError> {
        for _ in 0..MAX_PER_ROUND {
            match self.events.wait(0).map(|event| event.event_data) {
                Ok(Some(XidError::Value(code))) => each(code),
                Ok(Some(XidError::Unknown)) => each(UNKNOWN_XID),
                Ok(None) => continue,
                Err(NvmlError::Timeout) => break,
                Err(error) => return Err(error),
            }
            self.session.note_xid(self.index);
        }
        Ok(())
    }
}
