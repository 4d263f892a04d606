//! This module tracks the open connections.
//!
//! A full table never turns a newcomer away, since that may be the scraper. The address with the
//! most connections gives up the one that has waited longest.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::task::{Id, JoinSet};

use super::clock::Clock;

/// This struct holds what the connections of one address share.
#[derive(Default)]
pub struct Peer {
    /// This lock is held through a password check, so that an address has one place in the queue
    /// for them.
    pub auth_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Table {
    tasks: JoinSet<()>,
    open: HashMap<Id, Open>,
}

struct Open {
    address: IpAddr,
    peer: Arc<Peer>,
    clock: Clock,
    task: tokio::task::AbortHandle,
}

impl Table {
    pub fn len(&mut self) -> usize {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.open
                .remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        self.open.len()
    }

    pub fn spawn<F>(&mut self, address: IpAddr, serve: impl FnOnce(Arc<Peer>, Clock) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let sibling = self.open.values().find(|open| open.address == address);
        let peer = sibling.map(|open| open.peer.clone()).unwrap_or_default();
        let clock = Clock::start();
        let task = self.tasks.spawn(serve(peer.clone(), clock.clone()));
        self.open.insert(
            task.id(),
            Open {
                address,
                peer,
                clock,
                task,
            },
        );
    }

    /// Closes one connection, if there is one, and names its address.
    pub fn evict(&mut self) -> Option<IpAddr> {
        let mut counts = HashMap::<IpAddr, usize>::new();
        for open in self.open.values() {
            *counts.entry(open.address).or_default() += 1;
        }
        let rank = |open: &Open| (std::cmp::Reverse(counts[&open.address]), open.clock.since());
        let id = *self.open.iter().min_by_key(|(_, open)| rank(open))?.0;
        let open = self.open.remove(&id)?;
        open.task.abort();
        Some(open.address)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn host(last: u8) -> IpAddr {
        [192, 0, 2, last].into()
    }

    #[tokio::test(start_paused = true)]
    async fn the_most_numerous_address_goes_first_and_then_the_oldest() {
        let mut table = Table::default();
        for last in [1, 2, 3, 3, 3] {
            table.spawn(host(last), |_, _| std::future::pending());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        assert_eq!(
            std::iter::from_fn(|| table.evict()).collect::<Vec<_>>(),
            [3, 3, 1, 2, 3].map(host)
        );
    }

    #[tokio::test]
    async fn a_closed_connection_frees_its_place() {
        let mut table = Table::default();
        table.spawn(host(1), |_, _| async {});
        table.spawn(host(1), |_, _| std::future::pending());
        tokio::task::yield_now().await;
        assert_eq!(table.len(), 1);
    }
}
