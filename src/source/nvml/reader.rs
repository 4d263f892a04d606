//! A reader thread reads one GPU.

use std::time::Instant;

use nvml_wrapper::error::NvmlError;

use super::error;
use super::sampler::Sampler;
use super::session::Session;
use super::worker_handle::WorkerHandle;
use crate::sample::{Event, Reading};
use crate::source::device::round_timeout;

struct Reader<'a> {
    session: &'a Session,
    handle: &'a WorkerHandle,
    sampler: Option<Sampler<'a>>,
    /// No reading has been sent that a partial one would replace.
    needs_first_reading: bool,
}

pub fn run(session: &Session, handle: &WorkerHandle) {
    let mut reader = Reader {
        session,
        handle,
        sampler: None,
        needs_first_reading: session.fresh,
    };
    while handle.next_round() && session.context.gate.is_open() {
        let failure = reader.round().err().map(|error| error::gpu_fails(&error));
        handle.progress().failure.clone_from(&failure);
        if let Some(health) = failure {
            let uuid = handle.progress().uuid.clone();
            uuid.inspect(|uuid| session.inventory.set(uuid, health));
        }
    }
}

impl<'a> Reader<'a> {
    /// After a failure the sampler is gone, and the next round starts from a new handle.
    fn round(&mut self) -> Result<(), NvmlError> {
        let session = self.session;
        let start = Instant::now();
        let mut sampler = match self.sampler.take() {
            Some(sampler) => sampler,
            None => self.open()?,
        };
        if sampler.follow_layout()? {
            self.register(&sampler);
            session.inventory.publish();
        }
        if std::mem::take(&mut self.needs_first_reading) {
            self.send(sampler.read_at_once()?);
        }
        let (readings, health) = sampler.read()?;
        // What was read before a hang is stale by now.
        if start.elapsed() <= round_timeout(session.context.settings.interval)
            && session.context.gate.is_open()
        {
            self.send(readings);
            session.inventory.set(&sampler.gpu.uuid, health);
        }
        self.sampler = Some(sampler);
        Ok(())
    }

    fn open(&self) -> Result<Sampler<'a>, NvmlError> {
        let sampler = Sampler::open(self.session, self.handle.index)
            .inspect(|sampler| self.register(sampler));
        self.session.wait_for_discovery(self.handle.index);
        self.session.inventory.publish();
        sampler
    }

    fn register(&self, sampler: &Sampler) {
        self.handle.progress().uuid = Some(sampler.gpu.uuid.clone());
        self.session
            .inventory
            .register(sampler.gpu.clone(), self.session.count as usize);
    }

    fn send(&self, readings: Vec<Reading>) {
        readings
            .into_iter()
            .for_each(|reading| self.session.context.send(Event::Reading(reading)));
    }
}
