//! This module decides what binds a GPU, and what to change.

mod binding;
mod facts;
mod losses;
mod text;
mod waterfall;

use self::facts::Facts;
use crate::snapshot::Device;

pub use text::percent;
pub use waterfall::{Level, Stage, waterfall};

#[doc(hidden)]
pub use crate::snapshot::{Cause, Loss, State, Verdict};

/// Returns `None` when too little is known. The windows that outlast a device's last reading are
/// not enough.
pub fn judge(device: &Device) -> Option<Verdict> {
    if !device.up {
        return None;
    }
    let facts = Facts::of(device);
    let binding = binding::find(&facts)?;
    Some(Verdict {
        state: binding.state(),
        summary: text::summary(binding).into(),
        evidence: text::evidence(binding, &facts),
        losses: losses::rank(binding, &facts),
        notes: text::notes(binding, &facts),
    })
}
