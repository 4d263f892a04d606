//! This module reads ResourceSlices, which say what GPU a DRA device's name stands for.

use std::collections::HashMap;

use serde::Deserialize;

use super::device_id::{Lookup, by_uuid};
use super::object::{Metadata, Object};
use super::pod_resources::ClaimedDevice;
use crate::sample::{DeviceId, Gpu};

pub const GPU_DRIVER: &str = "gpu.nvidia.com";

#[derive(Deserialize)]
pub struct Slice {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    driver: String,
    pool: Pool,
    devices: Option<Vec<Device>>,
}

#[derive(Deserialize)]
struct Pool {
    name: String,
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    name: String,
    attributes: HashMap<String, Attribute>,
    /// This is where v1beta1 keeps the attributes.
    basic: Option<Box<Device>>,
}

#[derive(Deserialize)]
struct Attribute {
    string: Option<String>,
}

impl Object for Slice {
    const PLURAL: &str = "resourceslices";
    const GROUPS: &[&str] = &[
        "/apis/resource.k8s.io/v1",
        "/apis/resource.k8s.io/v1beta2",
        "/apis/resource.k8s.io/v1beta1",
    ];

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Device {
    /// A name may be qualified by the driver's domain.
    fn attribute(&self, name: &str) -> Option<&str> {
        let all = &self.basic.as_deref().unwrap_or(self).attributes;
        all.get(name)
            .or_else(|| all.get(&format!("{GPU_DRIVER}/{name}")))?
            .string
            .as_deref()
    }

    /// A MIG instance that is made on demand is published with no UUID. Its parent and profile
    /// name it only while it is the one such instance.
    fn by_profile(&self, gpus: &[Gpu]) -> Option<DeviceId> {
        let parent = self.attribute("parentUUID")?;
        let profile = self.attribute("profile")?;
        let gpu = gpus.iter().find(|gpu| gpu.uuid == parent)?;
        let mut alike = gpu
            .instances
            .iter()
            .filter(|instance| instance.profile.as_deref() == Some(profile));
        let only = alike.next().filter(|_| alike.next().is_none())?;
        Some(DeviceId {
            uuid: gpu.uuid.clone(),
            instance: Some(only.id),
        })
    }
}

pub fn look_up<'a>(
    claimed: &ClaimedDevice,
    slices: impl Iterator<Item = &'a Slice>,
    gpus: &[Gpu],
) -> Lookup {
    // While a pool is being replaced, slices of two generations exist side by side.
    let newest = slices
        .map(|slice| &slice.spec)
        .filter(|spec| spec.driver == claimed.driver && spec.pool.name == claimed.pool)
        .flat_map(|spec| {
            spec.devices
                .iter()
                .flatten()
                .map(|device| (spec.pool.generation, device))
        })
        .filter(|(_, device)| device.name == claimed.name)
        .max_by_key(|&(generation, _)| generation);
    let Some((_, device)) = newest else {
        return Lookup::Unknown;
    };
    match (device.attribute("type"), device.attribute("uuid")) {
        // The device is passed through to a virtual machine, out of the driver's sight.
        (Some("vfio"), _) => Lookup::NotAGpu,
        (_, Some(uuid)) => by_uuid(uuid, gpus).into(),
        (_, None) => device.by_profile(gpus).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::sample::MigInstance;

    fn find(generations: &[(i64, Value)]) -> Lookup {
        let instance = |id, profile: &str| MigInstance {
            id,
            profile: Some(profile.into()),
            ..Default::default()
        };
        let instances = vec![
            instance(1, "3g.40gb"),
            instance(9, "1g.10gb"),
            instance(10, "1g.10gb"),
        ];
        let gpus = [Gpu {
            uuid: "GPU-a".into(),
            instances,
            ..Default::default()
        }];
        let slice = |(generation, attributes): &(i64, Value)| {
            let pool = json!({"name": "node", "generation": generation});
            let devices = json!([{"name": "d", "attributes": attributes}]);
            json!({"metadata": {}, "spec": {"driver": GPU_DRIVER, "pool": pool, "devices": devices}})
        };
        let slices: Vec<Slice> =
            serde_json::from_value(generations.iter().map(slice).collect()).unwrap();
        let claimed = ClaimedDevice {
            driver: GPU_DRIVER.into(),
            pool: "node".into(),
            name: "d".into(),
        };
        look_up(&claimed, slices.iter(), &gpus)
    }

    #[test]
    fn the_newest_generation_names_the_device() {
        let new = (
            2,
            json!({"gpu.nvidia.com/uuid": {"string": "GPU-a"}, "index": {"int": 0}}),
        );
        let old = (1, json!({"uuid": {"string": "GPU-old"}}));
        assert_eq!(
            find(&[new, old.clone()]),
            Lookup::Found(DeviceId::gpu("GPU-a"))
        );
        assert_eq!(find(&[old]), Lookup::Unknown);
        assert_eq!(
            find(&[(1, json!({"type": {"string": "vfio"}}))]),
            Lookup::NotAGpu
        );
    }

    #[test]
    fn an_instance_without_a_uuid_is_never_guessed() {
        let of = |profile| {
            [(
                1,
                json!({"parentUUID": {"string": "GPU-a"}, "profile": {"string": profile}}),
            )]
        };
        assert_eq!(
            find(&of("3g.40gb")),
            Lookup::Found(DeviceId {
                uuid: "GPU-a".into(),
                instance: Some(1)
            })
        );
        assert_eq!(find(&of("1g.10gb")), Lookup::Unknown);
    }
}
