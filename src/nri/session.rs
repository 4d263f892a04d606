//! This module serves one connection to the runtime, from the plugin's registration to its end.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use prost::Message;
use prost::bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use super::api::{self, Container, ContainerRequest, Pod, SynchronizeRequest};
use super::frame::{self, Call, Decoder};
use super::injector::{Injector, Runtime};
use super::ledger::Ledger;
use super::policy::Skip;
use crate::sample::Health;
use crate::snapshot::nri::Outcome;

const PLUGIN_NAME: &str = "hopper-exporter";
/// Plugins are called in this order. The last sees the GPUs and variables that the others add.
const PLUGIN_INDEX: &str = "99";
/// By default, the runtime drops a plugin that takes twice as long.
const MAX_DEADLINE: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 16 << 10;

struct Session<'a> {
    socket: UnixStream,
    injector: &'a Arc<Injector>,
    ledger: &'a mut Ledger,
    runtime: Runtime,
    /// This gathers the parts of the runtime's first list.
    listed: SynchronizeRequest,
    /// These tasks find out why older containers have no probe. Each gives an id and the reason.
    reviews: JoinSet<Vec<(String, Skip)>>,
}

pub async fn serve(
    socket: UnixStream,
    injector: &Arc<Injector>,
    ledger: &mut Ledger,
) -> anyhow::Result<Infallible> {
    let mut session = Session {
        socket,
        injector,
        ledger,
        runtime: Runtime::default(),
        listed: SynchronizeRequest::default(),
        reviews: JoinSet::new(),
    };
    let registration = api::RegisterPluginRequest {
        name: PLUGIN_NAME.into(),
        index: PLUGIN_INDEX.into(),
    };
    let payload = registration.encode_to_vec();
    let call = frame::call(api::RUNTIME_SERVICE, "RegisterPlugin", payload);
    session.socket.write_all(&call).await?;
    let mut decoder = Decoder::default();
    loop {
        while let Some(call) = decoder.next_call()? {
            session.answer(call).await?;
        }
        decoder.buffer().reserve(READ_BYTES);
        tokio::select! {
            read = session.socket.read_buf(decoder.buffer()) => {
                ensure!(read? > 0, "the runtime closed the connection");
            }
            Some(reviewed) = session.reviews.join_next() => {
                for (id, skip) in reviewed? {
                    session.ledger.correct(&id, skip);
                }
            }
        }
    }
}

impl Session<'_> {
    /// The runtime takes a closed connection for an absent plugin, so an error here fails no
    /// container. Each reply is sent before anything is logged.
    async fn answer(&mut self, call: Call) -> anyhow::Result<()> {
        let (stream, payload) = (call.stream, call.payload);
        match call.method.as_str() {
            "Configure" => self.configure(stream, payload).await,
            "Synchronize" => self.synchronize(stream, payload).await,
            "CreateContainer" => self.create(stream, payload).await,
            method => {
                self.reply(stream, ()).await?;
                if let Some(container) = ended(method, payload) {
                    self.ledger.remove(&container.id);
                }
                Ok(())
            }
        }
    }

    async fn reply(&mut self, stream: u32, message: impl Message) -> anyhow::Result<()> {
        let frames = frame::reply(stream, message.encode_to_vec());
        Ok(self.socket.write_all(&frames).await?)
    }

    async fn configure(&mut self, stream: u32, payload: Bytes) -> anyhow::Result<()> {
        let request =
            api::ConfigureRequest::decode(payload).context("cannot read the runtime's settings")?;
        let deadline = match request.request_timeout_millis {
            0 => MAX_DEADLINE,
            millis => MAX_DEADLINE.min(Duration::from_millis(millis) / 2),
        };
        self.runtime = Runtime {
            name: request.runtime_name,
            deadline,
        };
        let events = [
            api::CREATE_CONTAINER,
            api::STOP_CONTAINER,
            api::REMOVE_CONTAINER,
        ];
        let events = events.iter().map(|event| 1 << (event - 1)).sum();
        self.reply(stream, api::ConfigureResponse { events }).await
    }

    async fn synchronize(&mut self, stream: u32, payload: Bytes) -> anyhow::Result<()> {
        self.listed.more = false;
        self.listed
            .merge(payload)
            .context("cannot read the runtime's list of containers")?;
        let more = self.listed.more;
        self.reply(stream, api::SynchronizeResponse { more })
            .await?;
        if !more {
            let listed = std::mem::take(&mut self.listed);
            self.take_list(listed);
        }
        Ok(())
    }

    fn take_list(&mut self, listed: SynchronizeRequest) {
        let pods = listed.pods.into_iter().map(|pod| (pod.id.clone(), pod));
        let pods: HashMap<String, Pod> = pods.collect();
        let mut missed = Vec::new();
        for container in listed.containers {
            let running = container.state != api::CONTAINER_STOPPED;
            let Some(pod) = pods.get(&container.pod_id).filter(|_| running) else {
                continue;
            };
            match self.injector.select(pod, &container) {
                Err(skip) => self.ledger.add(pod, &container, skip),
                Ok(()) => {
                    self.ledger.add(pod, &container, Outcome::Missed.into());
                    missed.push(container);
                }
            }
        }
        self.ledger.set_health(Health::Up);
        // An earlier daemon may have left these alone for a reason that a restart would not cure.
        let (injector, runtime) = (Arc::clone(self.injector), self.runtime.clone());
        self.reviews.spawn(async move {
            let mut reasons = Vec::new();
            for container in missed {
                let pod = &pods[&container.pod_id];
                if let Err(skip) = injector.adjust(&runtime, pod, &container).await {
                    reasons.push((container.id, skip));
                }
            }
            reasons
        });
    }

    async fn create(&mut self, stream: u32, payload: Bytes) -> anyhow::Result<()> {
        let (request, result) = match ContainerRequest::decode(payload) {
            Ok(request) => {
                let (pod, container) = (&request.pod, &request.container);
                let result = self.injector.adjust(&self.runtime, pod, container).await;
                (request, result)
            }
            Err(error) => (
                ContainerRequest::default(),
                Err(Skip::because(Outcome::Malformed, error)),
            ),
        };
        let (adjust, state) = match result {
            Ok(adjustment) => (Some(adjustment), Outcome::Injected.into()),
            Err(skip) => (None, skip),
        };
        self.reply(stream, api::CreateContainerResponse { adjust })
            .await?;
        self.ledger.created(&request.pod, &request.container, state);
        Ok(())
    }
}

/// Returns the container whose end this call tells of.
fn ended(method: &str, payload: Bytes) -> Option<Container> {
    match method {
        "StopContainer" | "RemoveContainer" => {
            Some(ContainerRequest::decode(payload).ok()?.container)
        }
        "StateChange" => {
            let change = api::StateChangeEvent::decode(payload).ok()?;
            (change.event == api::REMOVE_CONTAINER).then_some(change.container)
        }
        _ => None,
    }
}
