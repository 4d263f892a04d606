//! This module draws the tables of roles, kernels, sources and holders.

use maud::{Markup, html};

use super::bars;
use super::parts::{card, missing};
use crate::explain::content::{self, printable, share};
use crate::snapshot::{Device, Snapshot};

const MAX_KERNELS: usize = 10;
/// A demangled CUTLASS name runs to kilobytes. The JSON report has all of it.
const MAX_TEXT_CHARS: usize = 400;
const NEEDS_PROBE: &str =
    "Needs a workload that runs with the probe: hopper-exporter run -- COMMAND.";

pub fn roles(device: &Device) -> Markup {
    let rows = content::roles(device);
    let body = html! {
        @if rows.is_empty() { (missing(NEEDS_PROBE)) } @else {
            .scroll { table {
                tr { th { "Role" } th colspan="2" { "Kernel time" } @for name in content::ROLE_COLUMNS { th.number { (name) } } }
                @for row in &rows {
                    tr {
                        td { (row.role) }
                        td.number { (share(row.time)) }
                        td.wide { (bars::single(Some(row.time), false)) }
                        @for value in row.values { td.number { (share(value)) } }
                    }
                }
            } }
        }
    };
    card("roles", "Layer roles", body)
}

pub fn kernels(device: &Device) -> Markup {
    let body = html! {
        @if device.top_kernels.is_empty() { (missing(NEEDS_PROBE)) } @else {
            .scroll { table {
                tr { th { "Kernel" } @for name in content::KERNEL_COLUMNS { th.number { (name) } } }
                @for kernel in device.top_kernels.iter().take(MAX_KERNELS) {
                    @let name = printable(&kernel.views.name, MAX_TEXT_CHARS);
                    tr {
                        td.name title=(name) { code { (name) } }
                        @for cell in content::kernel_cells(device, kernel) { td.number { (cell) } }
                    }
                }
            } }
        }
    };
    card("kernels", "Top kernels", body)
}

pub fn sources(snapshot: &Snapshot, device: Option<&Device>) -> Markup {
    let body = html! {
        table {
            @for (source, health) in content::sources(snapshot, device) {
                @let state = <&str>::from(health);
                tr {
                    td { (source) }
                    td { span.health.(state) { (state) } }
                    td.prose {
                        @if let Some((reason, remedy)) = health.problem() {
                            (printable(reason, MAX_TEXT_CHARS)) br; span.soft { (printable(remedy, MAX_TEXT_CHARS)) }
                        }
                    }
                }
            }
        }
    };
    card("sources", "Sources", body)
}

pub fn holders(device: &Device) -> Markup {
    let body = html! {
        @if device.holders.is_empty() { (missing("No pod is known to hold this GPU.")) }
        @for holder in &device.holders {
            @let kind = holder.pod.workload_kind.as_deref().unwrap_or("Workload");
            @let detail = format!("{kind} {} · {}", holder.pod.workload, holder.containers.join(", "));
            p.prose {
                code { (printable(&content::holder(holder), MAX_TEXT_CHARS)) }
                br; span.soft { (printable(&detail, MAX_TEXT_CHARS)) }
            }
        }
    };
    card("holders", "Held by", body)
}
