//! This module defines what all API objects have in common.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub trait Object: DeserializeOwned + Send + Sync + 'static {
    const PLURAL: &str;
    /// These are API paths, tried in turn until one is served.
    const GROUPS: &[&str];

    fn metadata(&self) -> &Metadata;
}

/// A key is a namespace and a name.
pub type Key = (String, String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub creation_timestamp: Option<String>,
    pub labels: HashMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<Owner>,
    pub resource_version: String,
}

impl Metadata {
    pub fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }
}

/// Other annotations can be large, and are not kept.
#[derive(Default, Deserialize)]
pub struct Annotations {
    /// On the mirror of a static pod, this is the UID that the kubelet runs it under.
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub static_uid: Option<String>,
}

#[derive(Deserialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    #[serde(default)]
    pub controller: bool,
}
