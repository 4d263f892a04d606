//! The cards of the page share these parts.

use maud::{Markup, html};

use crate::snapshot::Device;

pub fn card(id: &str, title: &str, body: Markup) -> Markup {
    html! { section.card id=(id) { h2 { (title) } (body) } }
}

/// Draws what stands in for a picture whose source gives nothing.
pub fn missing(text: &str) -> Markup {
    html! { p.missing { (text) } }
}

/// Returns the class that gives a device its colour.
pub fn state_class(device: &Device, paused: bool) -> &'static str {
    match &device.verdict {
        Some(verdict) => verdict.state.into(),
        None if device.up || paused => "unjudged",
        None => "down",
    }
}
