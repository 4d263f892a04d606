//! This module tells whether a container has a GPU, in each of the ways that one is handed over.

use super::api::{Container, Pod};

/// NVIDIA's device plugin can name each GPU by a mount in this folder.
const DEVICE_LIST_FOLDER: &str = "/var/run/nvidia-container-devices/";
/// These are the CDI kinds of NVIDIA's toolkit, its device plugin and its DRA driver.
const CDI_KINDS: [&str; 5] = [
    "nvidia.com/gpu=",
    "runtime.nvidia.com/gpu=",
    "k8s.device-plugin.nvidia.com/gpu=",
    "k8s.gpu.nvidia.com/claim=",
    "k8s.gpu.nvidia.com/device=",
];

pub fn has_gpu(pod: &Pod, container: &Container) -> bool {
    let visible = container.variable("NVIDIA_VISIBLE_DEVICES");
    let mut listed = container
        .mounts
        .iter()
        .filter_map(|mount| mount.destination.strip_prefix(DEVICE_LIST_FOLDER))
        .chain(visible.into_iter().flat_map(|list| list.split(',')))
        .chain(container.cdi_devices.iter().map(|device| &*device.name));
    let mut files = container.linux.devices.iter();
    files.any(|file| file.name.strip_prefix("/dev/nvidia").is_some_and(is_index))
        || listed.any(names_gpu)
        // Every CUDA image says `all`, which means nothing to another runtime.
        || (visible == Some("all") && pod.runtime_handler.starts_with("nvidia"))
}

fn names_gpu(name: &str) -> bool {
    let mut prefixes = ["GPU-", "MIG-"].iter().chain(&CDI_KINDS);
    // `0:1` is a MIG instance by index.
    prefixes.any(|prefix| name.starts_with(prefix)) || name.split(':').all(is_index)
}

fn is_index(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}
