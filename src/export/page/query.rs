//! This module reads the query of the page's URL, and writes those of its links.

use crate::explain::content;
use crate::snapshot::Device;

/// This struct holds what the URL's query asks for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub gpu: Option<&'a str>,
    pub refresh: bool,
}

impl<'a> Query<'a> {
    pub fn parse(query: &'a str) -> Self {
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        Self {
            gpu: value("gpu="),
            refresh: value("refresh=") != Some("off"),
        }
    }

    /// The link is relative, so that the page works under a proxy's path.
    pub fn link(self, device: Option<&Device>) -> String {
        let gpu = device.map(|device| format!("gpu={}", content::key(device)));
        let parts: Vec<_> = gpu
            .into_iter()
            .chain((!self.refresh).then(|| "refresh=off".into()))
            .collect();
        format!("?{}", parts.join("&"))
    }
}
