//! This module keeps a connection, and turns each round's answers into readings and statuses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::abi::{FieldValue, Value};
use super::connection::Connection;
use super::error::{self, Error};
use super::ffi::Api;
use super::fields;
use super::freshness::{Age, Freshness};
use super::layout::Layout;
use super::xid::Xids;
use crate::sample::{DeviceId, Event, Field, Gpu, Health, Reading, Rejection, Source};
use crate::source::Context;
use crate::source::device::{
    self, Backoff, FROZEN_ROUNDS, Inventory, Values, check_access, remedy, round_timeout,
};

pub struct Reader<'a> {
    context: &'a Context,
    inventory: &'a Inventory,
    api: Option<Api>,
    connection: Option<Connection>,
    backoff: Backoff,
    /// A GPU is down, has had an XID or has lost its profiling values. An embedded engine looks at
    /// the GPUs only when it starts.
    wants_reconnection: bool,
    freshness: Freshness,
    xids: Xids,
    /// This holds the GPUs that have had an XID on this connection.
    gpus_with_xid: BTreeSet<String>,
    /// This holds the GPUs that have given profiling values, and the rounds since they last did.
    rounds_without_profiling: BTreeMap<String, u32>,
    last_sent: BTreeMap<DeviceId, Instant>,
}

/// This struct holds a device's usable values in one round.
#[derive(Default)]
struct Gathered {
    values: Values,
    any_new: bool,
    /// Its profiling values were zeros that cannot be true, and are left out.
    frozen: bool,
}

impl<'a> Reader<'a> {
    pub fn new(context: &'a Context, inventory: &'a Inventory) -> Self {
        Self {
            context,
            inventory,
            api: None,
            connection: None,
            backoff: Backoff::default(),
            wants_reconnection: false,
            freshness: Freshness::default(),
            xids: Xids::default(),
            gpus_with_xid: BTreeSet::new(),
            rounds_without_profiling: BTreeMap::new(),
            last_sent: BTreeMap::new(),
        }
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
        self.wants_reconnection = false;
        self.gpus_with_xid.clear();
    }

    /// Disconnects for a pause, after which the connection is made at once.
    pub fn release(&mut self) {
        self.disconnect();
        self.backoff = Backoff::default();
        self.inventory.note_open(None);
    }

    pub fn connect_if_due(&mut self) -> Result<(), Error> {
        let resliced = self
            .connection
            .as_ref()
            .map_or(Ok(false), Connection::has_changed)?;
        let wanted = self.connection.is_none() || self.wants_reconnection;
        if !self
            .backoff
            .due(wanted, self.inventory.max_backoff_rounds())
            && !resliced
        {
            return Ok(());
        }
        // A process has one embedded engine, so the next cannot be started beside this one.
        let is_embedded = self.context.settings.dcgm.address.is_none();
        if is_embedded
            && self.inventory.has_working_gpu()
            && self.connection.is_some()
            && check_access().is_err()
        {
            return Ok(());
        }
        self.disconnect();
        let api = self.api.map_or_else(
            || Api::load(self.context.settings.dcgm.library.as_deref()),
            Ok,
        )?;
        self.api = Some(api);
        let opened = Connection::open(api, self.context);
        let failure = opened
            .as_ref()
            .err()
            .filter(|_| is_embedded)
            .map(Error::health);
        self.inventory.note_open(failure.as_ref());
        let connection = opened?;
        let layout = &connection.layout;
        let listed = connection.listing.gpus.len();
        layout
            .gpus
            .iter()
            .for_each(|gpu| self.inventory.register(gpu.clone(), listed));
        self.inventory.publish();
        let known: BTreeSet<_> = self.context.gpus().iter().flat_map(Gpu::devices).collect();
        self.freshness.retain(|device| known.contains(device));
        self.last_sent.retain(|device, _| known.contains(device));
        self.connection = Some(connection);
        Ok(())
    }

    pub fn round(&mut self) -> Result<(), Error> {
        let Some(connection) = self.connection.take() else {
            return Ok(());
        };
        let outcome = self.read(&connection);
        self.connection = Some(connection);
        outcome
    }

    fn read(&mut self, connection: &Connection) -> Result<(), Error> {
        let start = Instant::now();
        let answers = connection.values()?;
        // XIDs are read after the values, so that an XID is known before any zeros that it caused
        // are judged.
        for xid in self.xids.new_events(connection)? {
            self.gpus_with_xid.insert(xid.uuid.clone());
            self.wants_reconnection = true;
            self.context.send(Event::Xid {
                uuid: xid.uuid,
                code: xid.code,
                unix_seconds: xid.stamp as f64 / 1e6,
            });
        }
        if start.elapsed() > round_timeout(self.context.settings.interval) {
            return Ok(());
        }
        let gathered = self.gather(answers, &connection.layout)?;
        for (device, Gathered { values, .. }) in
            gathered.iter().filter(|(_, gathered)| gathered.any_new)
        {
            self.send(device, values.clone());
        }
        self.update_health(connection, &gathered);
        Ok(())
    }

    /// Fails only if no answer is of use.
    fn gather(
        &mut self,
        answers: Vec<FieldValue>,
        layout: &Layout,
    ) -> Result<BTreeMap<DeviceId, Gathered>, Error> {
        let mut all = BTreeMap::<_, Gathered>::new();
        let mut malformed = false;
        for FieldValue {
            entity,
            field,
            stamp,
            value,
        } in answers
        {
            match (layout.devices.get(&entity), fields::meaning(field), value) {
                (Some(device), Some((field, unit)), Value::Number(raw)) => {
                    let age = self.freshness.age(device, field, stamp);
                    if age != Age::Stale {
                        let gathered = all.entry(device.clone()).or_default();
                        gathered
                            .values
                            .insert(field, device::trimmed(field, unit.to_base(raw)));
                        gathered.any_new |= age == Age::New;
                    }
                }
                (Some(_), Some(_), Value::Blank) => {}
                _ => malformed = true,
            }
        }
        if malformed && all.is_empty() {
            return Err(Error::Malformed);
        } else if malformed {
            self.context.reject(Source::Dcgm, Rejection::Malformed);
        }
        for (device, gathered) in &mut all {
            if self.gpus_with_xid.contains(&device.uuid) {
                device::drop_gpm_if_zero(&mut gathered.values);
            }
            gathered.frozen = device::drop_frozen_gpm(&mut gathered.values);
            if gathered.frozen {
                self.context.reject(Source::Dcgm, Rejection::OutOfRange);
            }
        }
        Ok(all)
    }

    fn send(&mut self, device: &DeviceId, values: Values) {
        // However long ago the last reading was, the engine's means cover one of its periods.
        let interval = self.context.settings.interval;
        let last = self.last_sent.insert(device.clone(), Instant::now());
        let seconds = last.map_or(0.0, |last| last.elapsed().min(interval * 2).as_secs_f64());
        let reading = Reading {
            source: Source::Dcgm,
            device: device.clone(),
            seconds,
            values,
            pids: None,
        };
        self.context.send(Event::Reading(reading));
    }

    fn update_health(&mut self, connection: &Connection, gathered: &BTreeMap<DeviceId, Gathered>) {
        let gpus = &connection.layout.gpus;
        let is_profiled = |id| {
            gathered
                .get(&id)
                .is_some_and(|own| own.values.contains_key(&Field::SmActive))
        };
        for uuid in self.inventory.uuids() {
            let own = gathered.get(&DeviceId::gpu(&uuid));
            let frozen = own.is_some_and(|own| own.frozen);
            let health = match gpus.iter().find(|gpu| gpu.uuid == uuid) {
                None => remedy::gpu_missing(),
                Some(_) if own.is_none() => error::gpu_silent(),
                Some(_) if frozen => remedy::gpm_frozen(),
                Some(gpu) if !gpu.devices().any(is_profiled) => error::no_profiling(),
                Some(_) => Health::Up,
            };
            // An engine that never profiled this GPU would not on a new connection either.
            if health == Health::Up {
                self.rounds_without_profiling.insert(uuid.clone(), 0);
            } else if frozen || self.rounds_without_profiling.contains_key(&uuid) {
                let rounds = self
                    .rounds_without_profiling
                    .entry(uuid.clone())
                    .or_default();
                *rounds = rounds.saturating_add(1);
                self.wants_reconnection |= *rounds >= FROZEN_ROUNDS;
            }
            self.wants_reconnection |= !health.is_up();
            self.inventory.set(&uuid, health);
        }
        let unidentified = gpus.len() < connection.listing.gpus.len();
        self.wants_reconnection |= unidentified;
        self.inventory.set_unattributed(
            unidentified.then(|| Health::broken("DCGM cannot identify a GPU", remedy::CHECK_GPU)),
        );
    }
}
