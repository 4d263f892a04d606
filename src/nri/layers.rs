//! This module finds the folders that hold a container's image. NRI's request does not name them,
//! and containerd mounts nothing until the container starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use hyper::http::uri::PathAndQuery;
use prost::Message;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};

use super::api::Container;

const CRI_O: &str = "cri-o";
const CRI_O_ROOT_ANNOTATION: &str = "io.kubernetes.cri-o.MountPoint";
const GET_CONTAINER: &str = "/containerd.services.containers.v1.Containers/Get";
const GET_MOUNTS: &str = "/containerd.services.snapshots.v1.Snapshots/Mounts";

#[derive(Message)]
struct GetContainerRequest {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
struct GetContainerResponse {
    #[prost(message, required, tag = "1")]
    container: StoredContainer,
}

#[derive(Message)]
struct StoredContainer {
    #[prost(string, tag = "6")]
    snapshotter: String,
}

#[derive(Message)]
struct MountsRequest {
    #[prost(string, tag = "1")]
    snapshotter: String,
    #[prost(string, tag = "2")]
    key: String,
}

#[derive(Message)]
struct MountsResponse {
    #[prost(message, repeated, tag = "1")]
    mounts: Vec<Mount>,
}

#[derive(Message)]
struct Mount {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    source: String,
    #[prost(string, repeated, tag = "4")]
    options: Vec<String>,
}

/// Returns the layers' paths on the node, with the top one first.
pub async fn find(
    runtime_name: &str,
    containerd_socket: &Path,
    container: &Container,
) -> anyhow::Result<Vec<PathBuf>> {
    if runtime_name == CRI_O {
        let root = container.annotations.get(CRI_O_ROOT_ANNOTATION);
        return Ok(vec![root.context("CRI-O names no root folder")?.into()]);
    }
    let socket = containerd_socket.display();
    let channel = Endpoint::from_shared(format!("unix://{socket}"))?
        .connect()
        .await
        .with_context(|| format!("cannot connect to {socket}"))?;
    let mut client = Grpc::new(channel);
    // The new container is not stored yet, but its pod's sandbox is, with the same snapshotter.
    let id = container.pod_id.clone();
    let sandbox: GetContainerResponse =
        call(&mut client, GET_CONTAINER, GetContainerRequest { id }).await?;
    let snapshotter = sandbox.container.snapshotter;
    let request = MountsRequest {
        snapshotter: snapshotter.clone(),
        key: container.id.clone(),
    };
    let root: MountsResponse = call(&mut client, GET_MOUNTS, request).await?;
    match &root.mounts[..] {
        [mount] if mount.kind == "bind" => Ok(vec![mount.source.clone().into()]),
        [mount] if mount.kind == "overlay" => {
            let mut options = mount.options.iter();
            let lower = options.find_map(|option| option.strip_prefix("lowerdir="));
            let lower = lower.context("containerd names no layer")?;
            Ok(lower.split(':').map(PathBuf::from).collect())
        }
        _ => bail!("the snapshotter {snapshotter} does not keep layers as folders"),
    }
}

async fn call<Reply: Message + Default + 'static>(
    client: &mut Grpc<Channel>,
    method: &'static str,
    message: impl Message + 'static,
) -> anyhow::Result<Reply> {
    let mut request = tonic::Request::new(message);
    let namespace = MetadataValue::from_static("k8s.io");
    request
        .metadata_mut()
        .insert("containerd-namespace", namespace);
    client.ready().await?;
    let path = PathAndQuery::from_static(method);
    let reply = client
        .unary(request, path, tonic_prost::ProstCodec::default())
        .await
        .map_err(|status| anyhow!("containerd answers: {:.200}", status.message()))?;
    Ok(reply.into_inner())
}
