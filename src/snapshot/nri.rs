//! These types hold what the NRI plugin did with the node's containers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

use crate::sample::Health;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nri {
    /// This is the state of the connection to the container runtime.
    pub health: Health,
    /// This counts the containers that the runtime has asked about since the daemon started.
    pub created: BTreeMap<Outcome, u64>,
    /// This holds the containers that run now and have a GPU.
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub namespace: String,
    pub pod: String,
    pub name: String,
    pub outcome: Outcome,
    /// This says what exactly stood in the way, where the outcome does not.
    pub detail: Option<String>,
}

/// An outcome says whether a container was given the probe, or why it was left as it is.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Injected,
    /// Its own variables name the probe already.
    OwnProbe,
    NoGpu,
    NotRequested,
    OptedOut,
    InvalidAnnotation,
    /// It has a mount or a variable that the plugin cannot add to.
    Conflict,
    /// Its image could not load the library.
    UnsupportedImage,
    /// Its image could not be read, or not in time.
    UnreadableImage,
    /// The library or the socket is not there to be mounted.
    NotReady,
    /// The runtime's request could not be read.
    Malformed,
    /// It would have had the probe, and was created before the plugin could give it.
    Missed,
}
