//! This module holds a gRPC kubelet on a Unix socket. Its messages follow the kubelet's api.proto,
//! with the fields that the daemon skips.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{HeaderMap, Request, Response};
use prost::Message;
use tokio::runtime::Runtime;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::Status;
use tonic::body::Body;

#[derive(Message)]
struct ListPodResourcesResponse {
    #[prost(message, repeated, tag = "1")]
    pod_resources: Vec<PodResources>,
}

#[derive(Clone, Message)]
pub struct PodResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

#[derive(Clone, Message)]
struct ContainerResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
    #[prost(int64, repeated, tag = "3")]
    cpu_ids: Vec<i64>,
    #[prost(message, repeated, tag = "5")]
    dynamic_resources: Vec<DynamicResource>,
}

#[derive(Clone, Message)]
struct ContainerDevices {
    #[prost(string, tag = "1")]
    resource_name: String,
    #[prost(string, repeated, tag = "2")]
    device_ids: Vec<String>,
}

#[derive(Clone, Message)]
struct DynamicResource {
    #[prost(string, tag = "2")]
    claim_name: String,
    #[prost(message, repeated, tag = "4")]
    claim_resources: Vec<ClaimResource>,
}

#[derive(Clone, Message)]
struct ClaimResource {
    #[prost(string, tag = "2")]
    driver_name: String,
    #[prost(string, tag = "3")]
    pool_name: String,
    #[prost(string, tag = "4")]
    device_name: String,
}

/// Makes a pod in the namespace `default`, with one container, `engine`.
pub fn pod(name: &str) -> PodResources {
    PodResources {
        name: name.into(),
        namespace: "default".into(),
        containers: Vec::new(),
    }
    .container("engine")
}

impl PodResources {
    /// What follows is this container's.
    pub fn container(mut self, name: &str) -> Self {
        self.containers.push(ContainerResources {
            name: name.into(),
            cpu_ids: vec![2, 3],
            ..Default::default()
        });
        self
    }

    pub fn holding(
        mut self,
        resource: &str,
        ids: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let device_ids = ids.into_iter().map(Into::into).collect();
        self.last().devices.push(ContainerDevices {
            resource_name: resource.into(),
            device_ids,
        });
        self
    }

    pub fn claiming(mut self, driver: &str, device: &str) -> Self {
        let resource = ClaimResource {
            driver_name: driver.into(),
            pool_name: crate::NODE.into(),
            device_name: device.into(),
        };
        self.last().dynamic_resources.push(DynamicResource {
            claim_name: "claim".into(),
            claim_resources: vec![resource],
        });
        self
    }

    fn last(&mut self) -> &mut ContainerResources {
        self.containers.last_mut().unwrap()
    }
}

#[derive(Clone)]
pub enum Answer {
    Message(Bytes),
    Error(Status),
    Never,
}

impl Answer {
    pub fn pods(pods: impl IntoIterator<Item = PodResources>) -> Self {
        let reply = ListPodResourcesResponse {
            pod_resources: pods.into_iter().collect(),
        };
        Self::Message(reply.encode_to_vec().into())
    }
}

struct State {
    answer: Mutex<Answer>,
    calls: AtomicUsize,
}

/// The kubelet stops, and removes its socket, when dropped.
pub struct Kubelet {
    state: Arc<State>,
    socket: PathBuf,
    _runtime: Runtime,
}

impl Kubelet {
    pub fn start(socket: &Path, answer: Answer) -> Self {
        let state = Arc::new(State {
            answer: Mutex::new(answer),
            calls: AtomicUsize::new(0),
        });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(async { tokio::net::UnixListener::bind(socket) })
            .unwrap();
        let shared = state.clone();
        let service = tower::service_fn(move |request| respond(shared.clone(), request));
        let server = tonic::transport::Server::builder();
        runtime.spawn(server.serve_with_incoming(service, UnixListenerStream::new(listener)));
        Self {
            state,
            socket: socket.into(),
            _runtime: runtime,
        }
    }

    pub fn answer(&self, answer: Answer) {
        *self.state.answer.lock().unwrap() = answer;
    }

    /// Returns once the daemon has dealt with this many answers from now.
    pub fn await_rounds(&self, rounds: usize) {
        let calls = || self.state.calls.load(Ordering::SeqCst);
        let wanted = calls() + rounds + 1;
        harness::eventually(|| (calls() >= wanted).then_some(()))
            .expect("the daemon stopped asking");
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
    }
}

async fn respond(state: Arc<State>, request: Request<Body>) -> Result<Response<Body>, Infallible> {
    if request.uri().path() != "/v1.PodResourcesLister/List" {
        return Ok(Status::unimplemented("unknown method").into_http());
    }
    state.calls.fetch_add(1, Ordering::SeqCst);
    let answer = state.answer.lock().unwrap().clone();
    let message = match answer {
        Answer::Message(message) => message,
        Answer::Error(status) => return Ok(status.into_http()),
        Answer::Never => std::future::pending().await,
    };
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let mut trailers = HeaderMap::new();
    Status::ok("").add_header(&mut trailers).unwrap();
    let body = Full::new(Bytes::from(frame)).with_trailers(std::future::ready(Some(Ok(trailers))));
    Ok(Response::builder()
        .header("content-type", "application/grpc")
        .body(Body::new(body))
        .unwrap())
}
