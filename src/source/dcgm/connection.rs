//! A connection is a client with its watches set.

use std::time::Duration;

use super::abi::{self, Entity, FieldValue};
use super::error::{Error, unless_refused};
use super::ffi::{Api, Client, FieldGroup, Group};
use super::fields::{self, ACTIVITY, BOARD, LINKS, MEMORY, SLOWDOWNS, XID};
use super::layout::{Layout, Listing};
use crate::source::Context;

/// Profiling values are blank until the engine's second look, so the first two are this close.
const FIRST_PERIOD: Duration = Duration::from_millis(300);
/// This is how long the engine keeps XIDs for us, to cover a pause or a lost connection.
const XID_TTL: Duration = Duration::from_secs(3600);

pub struct Connection {
    client: Client,
    pub listing: Listing,
    pub layout: Layout,
    xid_groups: Vec<Group>,
    xid_field: FieldGroup,
}

impl Connection {
    pub fn open(api: Api, context: &Context) -> Result<Self, Error> {
        let client = Client::connect(api, context.settings.dcgm.address.as_deref())?;
        let listing = Listing::of(&client)?;
        let layout = Layout::of(&client, &listing)?;
        let everything: Vec<_> = layout.devices.keys().copied().collect();
        let xid_groups = groups(&client, &everything)?;
        let xid_field = client.field_group(&[XID])?;
        let connection = Self {
            client,
            listing,
            layout,
            xid_groups,
            xid_field,
        };
        connection.watch(context)?;
        Ok(connection)
    }

    fn watch(&self, context: &Context) -> Result<(), Error> {
        let client = &self.client;
        let interval = context.settings.interval;
        for &group in &self.xid_groups {
            client.watch(group, self.xid_field, interval, XID_TTL)?;
        }
        let gpus = groups(client, &self.layout.entities(abi::GPU))?;
        let instances = groups(client, &self.layout.entities(abi::GPU_INSTANCE))?;
        let mut watches = Vec::new();
        for (groups, tables, required) in [
            (&gpus, &[BOARD, MEMORY][..], true),
            (&gpus, &[SLOWDOWNS], false),
            (&gpus, &[ACTIVITY, LINKS], false),
            (&instances, &[MEMORY], true),
            (&instances, &[ACTIVITY], false),
        ] {
            for &group in groups {
                let watch = client.field_group(&fields::ids(tables)).and_then(|fields| {
                    client
                        .watch(group, fields, FIRST_PERIOD.min(interval), interval * 3)
                        .map(|()| (group, fields))
                });
                watches.extend(if required {
                    Some(watch?)
                } else {
                    unless_refused(watch)?
                });
            }
        }
        // A pause ends the wait, and is noticed after the round.
        let _ = context.gate.sleep(FIRST_PERIOD.min(interval) * 3 / 2);
        watches
            .into_iter()
            .try_for_each(|(group, fields)| client.watch(group, fields, interval, interval * 3))
    }

    pub fn has_changed(&self) -> Result<bool, Error> {
        Ok(Listing::of(&self.client)? != self.listing)
    }

    /// A sliced GPU leaves memory and activity to its instances, so that sums count them once.
    pub fn values(&self) -> Result<Vec<FieldValue>, Error> {
        let gpus = self.layout.entities(abi::GPU);
        let units = [
            self.layout.whole_gpus(),
            self.layout.entities(abi::GPU_INSTANCE),
        ]
        .concat();
        let mut answers = self
            .client
            .latest(&gpus, &fields::ids(&[BOARD, SLOWDOWNS, LINKS]), 0)?;
        answers.extend(
            self.client
                .latest(&units, &fields::ids(&[MEMORY, ACTIVITY]), 0)?,
        );
        Ok(answers)
    }

    /// Under MIG an XID is filed under the instance that caused it, so every entity is asked.
    pub fn last_xids(&self) -> Result<Vec<FieldValue>, Error> {
        self.client.latest(
            &self.layout.devices.keys().copied().collect::<Vec<_>>(),
            &[XID],
            0,
        )
    }

    /// This costs a round trip per entity.
    pub fn xids_since(&self, stamp: i64) -> Result<Vec<FieldValue>, Error> {
        let histories = self
            .xid_groups
            .iter()
            .map(|&group| self.client.since(group, self.xid_field, stamp));
        Ok(histories
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect())
    }
}

fn groups(client: &Client, entities: &[Entity]) -> Result<Vec<Group>, Error> {
    let group = |entities: &[Entity]| {
        let group = client.group()?;
        for &entity in entities {
            // One that has just been lost or destroyed costs only its own values.
            unless_refused(client.add(group, entity))?;
        }
        Ok(group)
    };
    entities.chunks(abi::MAX_GROUP).map(group).collect()
}
