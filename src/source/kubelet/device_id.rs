//! This module reads the ids that device plugins give to GPUs.

use crate::sample::{DeviceId, Gpu};

/// This enum says what an id from the kubelet stands for.
#[derive(Debug, PartialEq)]
pub enum Lookup {
    Found(DeviceId),
    /// The id names a GPU or MIG instance, but none that the driver shows us.
    Unknown,
    /// The id names another kind of device, such as a NIC.
    NotAGpu,
}

impl From<Option<DeviceId>> for Lookup {
    fn from(device: Option<DeviceId>) -> Self {
        device.map_or(Self::Unknown, Self::Found)
    }
}

pub fn look_up(id: &str, gpus: &[Gpu]) -> Lookup {
    // A shared device is `ID::3` with NVIDIA's plugin and `ID/vgpu3` with GKE's.
    let id = id
        .split_once("::")
        .or_else(|| id.split_once("/vgpu"))
        .map_or(id, |(device, _)| device);
    if id.starts_with("GPU-") || id.starts_with("MIG-") {
        return by_uuid(id, gpus).into();
    }
    let Some((minor, instance)) = gke_parts(id) else {
        return Lookup::NotAGpu;
    };
    let gpu = gpus.iter().find(|gpu| gpu.minor == Some(minor));
    gpu.and_then(|gpu| gpu.devices().find(|device| device.instance == instance))
        .into()
}

pub fn by_uuid(uuid: &str, gpus: &[Gpu]) -> Option<DeviceId> {
    gpus.iter().find_map(|gpu| gpu.device_named(uuid))
}

/// `nvidia3` is `/dev/nvidia3`, and `nvidia3/gi7` its GPU instance 7.
fn gke_parts(id: &str) -> Option<(u32, Option<u32>)> {
    let rest = id.strip_prefix("nvidia")?;
    match rest.split_once("/gi") {
        Some((minor, instance)) => Some((minor.parse().ok()?, Some(instance.parse().ok()?))),
        None => Some((rest.parse().ok()?, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::MigInstance;

    #[test]
    fn each_form_of_id_finds_its_device() {
        let instance = MigInstance {
            id: 7,
            uuids: vec!["MIG-c".into()],
            ..Default::default()
        };
        // Minor numbers need not follow the driver's order.
        let gpus = [
            Gpu {
                index: 0,
                minor: Some(1),
                uuid: "GPU-a".into(),
                ..Default::default()
            },
            Gpu {
                index: 1,
                minor: Some(0),
                uuid: "GPU-b".into(),
                instances: vec![instance],
                ..Default::default()
            },
        ];
        let check = |ids: &[&str], expected: Lookup| {
            for id in ids {
                assert_eq!(look_up(id, &gpus), expected, "{id}");
            }
        };
        check(
            &["GPU-a", "GPU-a::12", "nvidia1", "nvidia1/vgpu3"],
            Lookup::Found(DeviceId::gpu("GPU-a")),
        );
        check(
            &["MIG-c", "MIG-c::0", "nvidia0/gi7", "nvidia0/gi7/vgpu1"],
            Lookup::Found(DeviceId {
                uuid: "GPU-b".into(),
                instance: Some(7),
            }),
        );
        check(
            &[
                "GPU-z",
                "GPU-",
                "MIG-z::1",
                "nvidia2",
                "nvidia0/gi8",
                "nvidia1/gi7",
            ],
            Lookup::Unknown,
        );
        check(
            &[
                "",
                "0",
                "a",
                "::",
                "0000:3b:00.2",
                "nvidia",
                "nvidiactl",
                "nvidia0/gi",
            ],
            Lookup::NotAGpu,
        );
    }
}
