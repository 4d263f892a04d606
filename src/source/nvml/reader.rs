//! The thread that reads one GPU.

use std::time::Instant;

use nvml_wrapper::error::NvmlError;

use super::meter::Meter;
use super::session::Session;
use super::trouble;
use super::worker_handle::Post;
use crate::sample::{Event, Reading};
use crate::source::device::deadline;

struct Reader<'a> {
    session: &'a Session,
    post: &'a Post,
    meter: Option<Meter<'a>>,
    /// No reading has been sent that a partial one would replace.
    silent: bool,
}

pub fn run(session: &Session, post: &Post) {
    let mut reader = Reader { session, post, meter: None, silent: session.fresh };
    while post.next_round() && session.context.gate.is_open() {
        let failure = reader.round().err().map(|error| trouble::gpu_fails(&error));
        post.progress().failure.clone_from(&failure);
        if let Some(health) = failure {
            let uuid = post.progress().uuid.clone();
            uuid.inspect(|uuid| session.roster.set(uuid, health));
        }
    }
}

impl<'a> Reader<'a> {
    /// After a failure the meter is gone, and the next round starts from a new handle.
    fn round(&mut self) -> Result<(), NvmlError> {
        let (session, start) = (self.session, Instant::now());
        let mut meter = match self.meter.take() {
            Some(meter) => meter,
            None => self.open()?,
        };
        if meter.follow_layout()? {
            self.enroll(&meter);
            session.roster.publish();
        }
        if std::mem::take(&mut self.silent) {
            self.send(meter.read_at_once()?);
        }
        let (readings, health) = meter.read()?;
        // What was read before a hang is stale by now.
        if start.elapsed() <= deadline(session.context.settings.interval) && session.context.gate.is_open() {
            self.send(readings);
            session.roster.set(&meter.gpu.uuid, health);
        }
        self.meter = Some(meter);
        Ok(())
    }

    fn open(&self) -> Result<Meter<'a>, NvmlError> {
        let meter = Meter::open(self.session, self.post.index).inspect(|meter| self.enroll(meter));
        self.session.answer_roll_call(self.post.index);
        self.session.roster.publish();
        meter
    }

    fn enroll(&self, meter: &Meter) {
        self.post.progress().uuid = Some(meter.gpu.uuid.clone());
        self.session.roster.enroll(meter.gpu.clone(), self.session.count as usize);
    }

    fn send(&self, readings: Vec<Reading>) {
        readings.into_iter().for_each(|reading| self.session.context.send(Event::Reading(reading)));
    }
}
