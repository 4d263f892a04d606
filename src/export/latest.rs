//! This module holds the last snapshot: all that a scrape touches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::{compat, metrics};
use crate::settings::Settings;
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub struct Latest {
    published: watch::Sender<Published>,
    /// dcgm-exporter's series carry this label. It is `None` without them.
    hostname: Option<Arc<str>>,
    stuck_after: Duration,
}

struct Published {
    snapshot: Arc<Snapshot>,
    at: Instant,
}

impl Published {
    fn new(snapshot: Snapshot) -> Self {
        Self {
            snapshot: Arc::new(snapshot),
            at: Instant::now(),
        }
    }
}

impl Latest {
    pub fn new(settings: &Settings, first: Snapshot) -> Self {
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        let hostname = settings
            .kubernetes
            .node_name
            .clone()
            .unwrap_or_else(own_name);
        Self {
            published: watch::Sender::new(Published::new(first)),
            hostname: settings.compat.dcgm_names.then(|| hostname.into()),
            stuck_after: (settings.interval * 3).max(Duration::from_secs(30)),
        }
    }

    pub fn publish(&self, snapshot: Snapshot) {
        self.published.send_replace(Published::new(snapshot));
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.published.borrow().snapshot)
    }

    /// Snapshots keep coming. No GPU or source is needed for that.
    pub fn is_live(&self) -> bool {
        self.published.borrow().at.elapsed() < self.stuck_after
    }

    /// A GPU is being read, or the daemon was told not to read any.
    pub fn is_ready(&self) -> bool {
        let snapshot = self.snapshot();
        snapshot.paused || snapshot.gpus.iter().any(|device| device.up)
    }

    /// Renders the snapshot in Prometheus's text format.
    pub fn render(&self, snapshot: &Snapshot) -> String {
        let mut text = metrics::text(snapshot);
        text.extend(
            self.hostname
                .iter()
                .map(|hostname| compat::text(snapshot, hostname)),
        );
        text
    }
}
