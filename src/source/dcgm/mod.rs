//! The `dcgm` source gives the `nvml` source's samples, from a DCGM host engine or an embedded one.
//!
//! The engine polls the driver and this thread reads its cache, so one thread serves every GPU.

mod abi;
mod connection;
mod error;
mod ffi;
mod fields;
mod freshness;
mod layout;
mod reader;
mod xid;

use self::reader::Reader;
use super::device::{Inventory, Ticker, round_timeout, with_watchdog};
use super::{Context, vital};
use crate::sample::Source;

/// Returns at once.
pub fn start(context: Context) {
    vital::spawn("dcgm", move || run(&context));
}

fn run(context: &Context) {
    let inventory = Inventory::new(context.clone(), Source::Dcgm);
    let mut reader = Reader::new(context, &inventory);
    let interval = context.settings.interval;
    while let Some(_hold) = context.gate.hold(Source::Dcgm) {
        let mut ticker = Ticker::new(interval);
        while ticker.wait(&context.gate) {
            let late = || inventory.fail(error::engine_hangs());
            let outcome = with_watchdog(round_timeout(interval) * 5, late, || {
                reader.connect_if_due()
            })
            .and_then(|()| with_watchdog(round_timeout(interval), late, || reader.round()));
            if let Err(error) = outcome {
                error
                    .rejection()
                    .inspect(|&reason| context.reject(Source::Dcgm, reason));
                inventory.fail(error.health());
                reader.disconnect();
            }
        }
        reader.release();
    }
}
