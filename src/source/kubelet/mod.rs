//! The `kubelet` source says which pods hold which devices.
//!
//! The kubelet names the holders. The API server, where it may be asked, adds each pod's owner, UID
//! and phase, and the UUIDs of DRA devices.

mod api;
mod device_id;
mod holders;
mod object;
mod pod;
mod pod_resources;
mod reflector;
mod reply_size;
mod slice;

use tokio::time::MissedTickBehavior;

use super::{Context, vital};
use crate::sample::{Event, Health, Source};
use holders::Attribution;

pub fn start(context: Context) {
    tokio::spawn(vital::task(run(context)));
}

async fn run(context: Context) {
    let mut attribution = Attribution::new(&context);
    let mut ticks = tokio::time::interval(context.settings.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let health = round(&context, &mut attribution).await;
        context.status(Source::Kubelet, None, health);
    }
}

/// A failed round sends no holders, so the last ones outlast a kubelet restart and then expire.
async fn round(context: &Context, attribution: &mut Attribution) -> Health {
    match pod_resources::list(&context.settings.kubernetes.kubelet_socket).await {
        Ok(pods) => {
            let (holders, health) = attribution.holders(pods).await;
            context.send(Event::Pods { holders });
            health
        }
        Err(error) => {
            if let Some(reason) = error.rejection() {
                context.reject(Source::Kubelet, reason);
            }
            Health::broken(&error, error.remedy())
        }
    }
}
