//! This module picks the XIDs that are new out of the engine's history.

use std::collections::BTreeMap;

use super::abi::{FieldValue, Value};
use super::connection::Connection;
use super::error::{Error, unless_refused};
use super::fields::XID;
use crate::sample::DeviceId;

/// This holds the timestamp of each GPU's last XID. It outlives connections, so that none is
/// counted twice.
#[derive(Default)]
pub struct Xids(BTreeMap<String, i64>);

pub struct Xid {
    pub uuid: String,
    pub code: u64,
    pub stamp: i64,
}

impl Xids {
    /// What a GPU's history holds when it is first seen happened before the daemon started.
    pub fn new_events(&mut self, connection: &Connection) -> Result<Vec<Xid>, Error> {
        let devices = &connection.layout.devices;
        let xids = |answers: Vec<FieldValue>| -> Vec<_> {
            answers
                .iter()
                .filter_map(|answer| xid(answer, devices.get(&answer.entity)?))
                .collect()
        };
        let last = xids(connection.last_xids()?);
        for gpu in &connection.layout.gpus {
            let own = last.iter().filter(|xid| xid.uuid == gpu.uuid);
            self.0
                .entry(gpu.uuid.clone())
                .or_insert_with(|| own.map(|xid| xid.stamp).max().unwrap_or(0));
        }
        let behind = last
            .iter()
            .filter(|xid| self.is_new(xid))
            .filter_map(|xid| self.0.get(&xid.uuid));
        let Some(&since) = behind.min() else {
            return Ok(Vec::new());
        };
        // The last value alone would miss all but one of a burst.
        let history = xids(unless_refused(connection.xids_since(since + 1))?.unwrap_or_default());
        let mut new_events: Vec<_> = history
            .into_iter()
            .chain(last)
            .filter(|xid| self.is_new(xid))
            .collect();
        new_events.sort_by(|a, b| a.key().cmp(&b.key()));
        new_events.dedup_by(|a, b| a.key() == b.key());
        self.0
            .extend(new_events.iter().map(|xid| (xid.uuid.clone(), xid.stamp)));
        Ok(new_events)
    }

    fn is_new(&self, xid: &Xid) -> bool {
        self.0.get(&xid.uuid).is_some_and(|&last| xid.stamp > last)
    }
}

impl Xid {
    fn key(&self) -> (i64, &str, u64) {
        (self.stamp, &self.uuid, self.code)
    }
}

fn xid(answer: &FieldValue, device: &DeviceId) -> Option<Xid> {
    let Value::Number(code @ 1.0..) = answer.value else {
        return None;
    };
    (answer.field == XID).then(|| Xid {
        uuid: device.uuid.clone(),
        code: code as u64,
        stamp: answer.stamp,
    })
}
