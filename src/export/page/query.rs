//! This module reads the query of the page's URL, and writes those of its links.

use crate::explain::content;
use crate::snapshot::Device;

/// This struct holds what the URL's query asks for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub gpu: Option<&'a str>,
    /// The page chose the GPU, and not the reader, so every tile stays.
    pub all_tiles: bool,
    pub refresh: bool,
}

impl<'a> Query<'a> {
    pub fn parse(query: &'a str) -> Self {
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let gpu = value("gpu=");
        Self {
            gpu,
            all_tiles: gpu.is_none() || value("tiles=") == Some("all"),
            refresh: value("refresh=") != Some("off"),
        }
    }

    /// Returns the link that opens a device, or else the overview.
    pub fn link(self, device: Option<&Device>) -> String {
        self.write(device.map(content::key), false)
    }

    /// Returns the link that keeps to what is shown, even when another GPU becomes the first of
    /// interest. A GPU that was asked for and is gone is asked for again.
    pub fn pinned(self, shown: Option<&Device>) -> String {
        let gpu = self.gpu.map(Into::into).or(shown.map(content::key));
        self.write(gpu, self.all_tiles)
    }

    /// The link is relative, so that the page works under a proxy's path.
    fn write(self, gpu: Option<String>, all_tiles: bool) -> String {
        let parts = [
            gpu.map(|gpu| format!("gpu={gpu}")),
            all_tiles.then(|| "tiles=all".into()),
            (!self.refresh).then(|| "refresh=off".into()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        format!("?{}", parts.join("&"))
    }
}
