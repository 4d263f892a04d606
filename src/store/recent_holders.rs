//! This module remembers who held the devices lately. A kubelet that has just started can list no
//! pod, and the pods' running totals must outlast that.

use std::collections::BTreeMap;

use crate::sample::Holder;

const TTL_SECONDS: f64 = 120.0;
/// Past this many, those that are no longer listed are forgotten at once.
const MAX_HOLDERS: usize = 8192;

/// Each holder has the time at which it was last listed.
#[derive(Default)]
pub struct RecentHolders(BTreeMap<Holder, f64>);

impl RecentHolders {
    /// Returns the holders that are listed now, and those that were a moment ago.
    pub fn with(&mut self, listed: &[Holder], at: f64) -> Vec<Holder> {
        self.0.retain(|_, seen| at - *seen <= TTL_SECONDS);
        self.0
            .extend(listed.iter().map(|holder| (holder.clone(), at)));
        if self.0.len() > MAX_HOLDERS {
            self.0.retain(|_, seen| *seen == at);
        }
        self.0.keys().cloned().collect()
    }
}
