//! The status page is one HTML document with no script, which loads nothing else.
//!
//! Maud escapes every value, so names from a workload stay text. The only raw text is the style sheet.

mod bars;
mod cards;
mod overview;
mod parts;
mod query;
mod roofline;
mod tables;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use self::query::Query;
use crate::explain::{content, select};
use crate::snapshot::{Device, Snapshot};

const STYLE: &str = include_str!("style.css");
const REFRESH_SECONDS: u32 = 5;

/// Allows the style sheet, by its hash, and nothing else.
pub fn security_policy() -> &'static str {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let hash = BASE64_STANDARD.encode(digest(&SHA256, STYLE.as_bytes()));
        format!(
            "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; base-uri 'none'; form-action 'none'; \
             frame-ancestors 'none'"
        )
    });
    &POLICY
}

pub fn render(snapshot: &Snapshot, query: &str) -> String {
    let query = Query::parse(query);
    let asked = query
        .gpu
        .map(|wanted| select::named(snapshot, &wanted.replace("%2F", "/")));
    let found = asked
        .as_ref()
        .and_then(|asked| asked.as_ref().ok()?.first().copied());
    let shown = found.or(select::first_of_interest(snapshot));
    html! {
        (DOCTYPE)
        html lang="en" {
            (head(snapshot, query))
            body {
                (header(snapshot, query, shown))
                main {
                    @if snapshot.replay { (banner("Replay", content::REPLAY)) }
                    @if snapshot.paused { (banner("Paused", content::PAUSED)) }
                    @if let Some(Err(_)) = asked { (banner("Not found", "The GPU in this link is not on the node now.")) }
                    @if snapshot.gpus.len() > 1 { (overview::tiles(snapshot, shown, found.is_some(), query)) }
                    @match shown {
                        Some(device) => (detail(snapshot, device)),
                        None => { (banner("No GPU", content::NO_GPU)) (tables::sources(snapshot, None)) }
                    }
                }
                footer { "* Computed from a model or fitted, not measured. A dash is a value that is not known." }
            }
        }
    }
    .into_string()
}

fn head(snapshot: &Snapshot, query: Query) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            @if query.refresh { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
            title { "hopper-exporter" @if snapshot.replay { " (replay)" } @if snapshot.paused { " (paused)" } }
            link rel="icon" href="data:,";
            style { (PreEscaped(STYLE)) }
        }
    }
}

fn header(snapshot: &Snapshot, query: Query, shown: Option<&Device>) -> Markup {
    let toggled = Query {
        refresh: !query.refresh,
        ..query
    };
    html! {
        header {
            h1 { "hopper-exporter " small { (snapshot.version) } }
            nav {
                a href="metrics" { "Metrics" }
                a href="report.json" { "JSON report" }
                a href=(toggled.link(shown)) { @if query.refresh { "Stop refreshing" } @else { "Start refreshing" } }
            }
        }
    }
}

fn banner(title: &str, text: &str) -> Markup {
    html! { p.banner role="status" { strong { (title) } " " (text) } }
}

fn detail(snapshot: &Snapshot, device: &Device) -> Markup {
    html! {
        .grid {
            (cards::verdict(device, snapshot.paused))
            (cards::losses(device))
            (cards::waterfall(device))
            (roofline::chart(device))
            (cards::views(device))
            (tables::roles(device))
            (cards::stalls(device))
            (tables::kernels(device))
            (tables::sources(snapshot, Some(device)))
            (tables::holders(device))
        }
    }
}
