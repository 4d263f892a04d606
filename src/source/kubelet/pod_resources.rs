//! This module makes the kubelet's `v1.PodResourcesLister/List` call, and defines the fields of its
//! reply that we read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use prost::Message;
use prost::bytes::Bytes;
use tokio::net::UnixStream;
use tonic::transport::Endpoint;
use tonic::{Code, Request, Status};

use super::reply_size::{MAX_DEVICE_IDS, MAX_OBJECTS, is_within_limits};
use crate::sample::Rejection;
use crate::source::vital;

const LIST: &str = "/v1.PodResourcesLister/List";
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Real replies pass gRPC's default of 4 MiB.
const MAX_REPLY_MIB: usize = 16;

#[derive(Message)]
struct Reply {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<PodResources>,
}

#[derive(Message)]
pub struct PodResources {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(message, repeated, tag = "3")]
    pub containers: Vec<Container>,
}

#[derive(Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub devices: Vec<PluginDevices>,
    #[prost(message, repeated, tag = "5")]
    pub claims: Vec<Claim>,
}

/// These devices come from a device plugin. The resource's name is not read: it can be renamed to
/// anything.
#[derive(Message)]
pub struct PluginDevices {
    #[prost(string, repeated, tag = "2")]
    pub ids: Vec<String>,
}

#[derive(Message)]
pub struct Claim {
    #[prost(message, repeated, tag = "4")]
    pub devices: Vec<ClaimedDevice>,
}

/// This device comes from a DRA driver.
#[derive(Message)]
pub struct ClaimedDevice {
    #[prost(string, tag = "2")]
    pub driver: String,
    #[prost(string, tag = "3")]
    pub pool: String,
    #[prost(string, tag = "4")]
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("cannot connect to {}: {cause}", socket.display())]
    Connect {
        socket: PathBuf,
        cause: std::io::Error,
    },
    #[error("the kubelet did not answer within {CALL_TIMEOUT:?}")]
    Slow,
    #[error("the kubelet's reply is larger than {MAX_REPLY_MIB} MiB")]
    TooLarge,
    #[error(
        "the kubelet lists over {MAX_OBJECTS} pods, containers and resources, or over {MAX_DEVICE_IDS} device ids"
    )]
    TooManyEntries,
    #[error("the kubelet's reply is malformed: {0}")]
    Malformed(#[from] prost::DecodeError),
    #[error("the call to the kubelet failed ({:?}): {:.200}", .0.code(), .0.message())]
    Failed(Status),
}

impl ListError {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Connect { .. } => {
                "Run as root, and mount the kubelet's pod-resources folder where kubernetes.kubelet_socket points."
            }
            _ => {
                "Check the kubelet's log, and that kubernetes.kubelet_socket is its pod-resources socket."
            }
        }
    }

    pub fn rejection(&self) -> Option<Rejection> {
        match self {
            Self::TooLarge | Self::TooManyEntries => Some(Rejection::TooLarge),
            Self::Malformed(_) => Some(Rejection::Malformed),
            _ => None,
        }
    }
}

impl From<Status> for ListError {
    fn from(status: Status) -> Self {
        // This is tonic's code for a message over the limit. The kubelet does not use it.
        if status.code() == Code::OutOfRange {
            Self::TooLarge
        } else {
            Self::Failed(status)
        }
    }
}

/// Connects anew each time, since a kubelet that restarts makes a new socket.
pub async fn list(socket: &Path) -> Result<Vec<PodResources>, ListError> {
    let connect_and_call = async {
        let stream = UnixStream::connect(socket).await;
        call(stream.map_err(|cause| ListError::Connect {
            socket: socket.into(),
            cause,
        })?)
        .await
    };
    let reply = tokio::time::timeout(CALL_TIMEOUT, connect_and_call)
        .await
        .map_err(|_| ListError::Slow)??;
    // This thread serves HTTP too.
    let decoded = tokio::task::spawn_blocking(|| vital::run(|| decode(reply))).await;
    decoded.map_err(|error| Status::from_error(error.into()))?
}

fn decode(reply: Bytes) -> Result<Vec<PodResources>, ListError> {
    if !is_within_limits(&reply)? {
        return Err(ListError::TooManyEntries);
    }
    Ok(Reply::decode(reply)?.pods)
}

async fn call(stream: UnixStream) -> Result<Bytes, ListError> {
    let mut stream = Some(TokioIo::new(stream));
    let connector = tower::service_fn(move |_| {
        std::future::ready(
            stream
                .take()
                .ok_or(std::io::Error::from(std::io::ErrorKind::ConnectionReset)),
        )
    });
    let lost = |error: tonic::transport::Error| Status::from_error(error.into());
    // The address only fills the `:authority` header.
    let channel = Endpoint::from_static("http://localhost")
        .connect_with_connector(connector)
        .await;
    let mut client = tonic::client::Grpc::new(channel.map_err(lost)?)
        .max_decoding_message_size(MAX_REPLY_MIB << 20);
    client.ready().await.map_err(lost)?;
    Ok(client
        .unary(Request::new(()), PathAndQuery::from_static(LIST), Undecoded)
        .await?
        .into_inner())
}

/// This codec leaves decoding to us, so that a malformed reply can be told from the kubelet's own
/// errors.
#[derive(Clone, Copy)]
struct Undecoded;

impl tonic::codec::Codec for Undecoded {
    type Encode = ();
    type Decode = Bytes;
    type Encoder = tonic_prost::ProstEncoder<()>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        tonic_prost::ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl tonic::codec::Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(
        &mut self,
        message: &mut tonic::codec::DecodeBuf<'_>,
    ) -> Result<Option<Bytes>, Status> {
        use prost::bytes::Buf;
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
