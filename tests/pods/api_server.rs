//! This module holds an API server on loopback, over TLS, that lists and watches.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};

pub const PODS: &str = "/api/v1/pods";

#[derive(Clone, Copy)]
pub enum Fault {
    Reply(u16, &'static str),
    Silence,
    EndlessList,
}

#[derive(Default)]
pub struct State {
    /// This holds path, type and object of each change. Its version is its position, from 1.
    changes: Vec<(String, &'static str, Value)>,
    /// A watch from before this version gets "410 Gone".
    oldest: usize,
    /// Open watches end when this changes.
    epoch: usize,
    pub token: String,
    pub fault: Option<Fault>,
    pub requests: Vec<String>,
}

pub struct ApiServer {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl ApiServer {
    /// Writes `ca.crt` and `token` into the folder.
    pub fn start(account: &Path) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        std::fs::create_dir_all(account).unwrap();
        std::fs::write(account.join("ca.crt"), identity.cert.pem()).unwrap();
        std::fs::write(account.join("token"), "first\n").unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let tls =
            rustls::ServerConfig::builder_with_provider(hopper_exporter::crypto::provider().into());
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = Arc::new(
            tls.with_single_cert(vec![identity.cert.der().clone()], key.into())
                .unwrap(),
        );

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("https://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            token: "first".into(),
            ..State::default()
        }));
        let shared = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = shared.clone();
                let session = rustls::ServerConnection::new(tls.clone()).unwrap();
                std::thread::spawn(move || {
                    serve(&state, rustls::StreamOwned::new(session, socket))
                });
            }
        });
        Self { address, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn put(&self, path: &str, object: Value) {
        self.state().change(path, "MODIFIED", object);
    }

    pub fn delete(&self, path: &str, object: Value) {
        self.state().change(path, "DELETED", object);
    }

    pub fn end_watches(&self) {
        self.state().epoch += 1;
    }

    /// Makes a change that no watch will see.
    pub fn put_and_compact(&self, path: &str, object: Value) {
        let mut state = self.state();
        state.change(path, "MODIFIED", object);
        state.oldest = state.changes.len();
        state.epoch += 1;
    }
}

impl State {
    fn change(&mut self, path: &str, kind: &'static str, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.changes.len() + 1).to_string().into();
        self.changes.push((path.into(), kind, object));
    }

    /// Returns `None` for a path that is not served.
    fn list(&self, path: &str) -> Option<String> {
        let changes = self.changes.iter().filter(|(own, ..)| own == path);
        let latest: BTreeMap<_, _> = changes
            .map(|change| (change.2["metadata"]["name"].as_str(), change))
            .collect();
        let items: Vec<_> = latest
            .values()
            .filter(|change| change.1 != "DELETED")
            .map(|change| &change.2)
            .collect();
        let list = json!({"metadata": {"resourceVersion": self.changes.len().to_string()}, "items": items});
        (path == PODS || !latest.is_empty()).then(|| list.to_string())
    }
}

fn serve(shared: &Weak<Mutex<State>>, mut stream: impl io::Read + Write) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(&mut stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let (Some(state), Some(target)) = (
        shared.upgrade(),
        head.first().and_then(|line| line.split(' ').nth(1)),
    ) else {
        return Ok(());
    };
    let (path, query) = target.split_once('?').unwrap();
    let query: BTreeMap<_, _> = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .collect();
    let (fault, list, epoch) = {
        let mut state = state.lock().unwrap();
        state.requests.push(target.into());
        let known = head
            .iter()
            .any(|line| line.ends_with(&format!(": Bearer {}", state.token)));
        (
            if known {
                state.fault
            } else {
                Some(Fault::Reply(401, ""))
            },
            state.list(path),
            state.epoch,
        )
    };
    drop(state);
    let (code, body) = match (fault, &list) {
        (Some(Fault::Silence), _) => return stream.read_exact(&mut [0]),
        (Some(Fault::Reply(code, body)), _) => (code, body),
        (_, None) => (404, ""),
        (_, Some(list)) => (200, list.as_str()),
    };
    write!(
        stream,
        "HTTP/1.1 {code} -\r\ntransfer-encoding: chunked\r\n\r\n"
    )?;
    match fault {
        Some(Fault::EndlessList) => {
            (0..100).try_for_each(|_| chunk(&mut stream, &" ".repeat(1 << 20)))?
        }
        None if query.contains_key("watch") => {
            watch(
                shared,
                path,
                query["resourceVersion"].parse().unwrap(),
                epoch,
                &mut stream,
            )?;
        }
        _ => chunk(&mut stream, body)?,
    }
    write!(stream, "0\r\n\r\n")?;
    stream.flush()
}

fn watch(
    shared: &Weak<Mutex<State>>,
    path: &str,
    mut seen: usize,
    epoch: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    out.flush()?;
    let mut send =
        |kind, object: &Value| chunk(out, &json!({"type": kind, "object": object}).to_string());
    while let Some(state) = shared.upgrade() {
        {
            let state = state.lock().unwrap();
            if state.epoch != epoch {
                break;
            }
            if seen < state.oldest {
                return send(
                    "ERROR",
                    &json!({"kind": "Status", "metadata": {}, "status": "Failure", "code": 410}),
                );
            }
            for (_, kind, object) in state.changes[seen..].iter().filter(|(own, ..)| own == path) {
                send(kind, object)?;
            }
            seen = state.changes.len();
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    send(
        "BOOKMARK",
        &json!({"metadata": {"resourceVersion": seen.to_string()}}),
    )
}

fn chunk(out: &mut impl Write, line: &str) -> io::Result<()> {
    write!(out, "{:x}\r\n{line}\n\r\n", line.len() + 1)?;
    out.flush()
}
