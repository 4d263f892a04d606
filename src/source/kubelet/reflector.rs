//! A reflector keeps a copy of the node's objects of one kind: one list when they are first needed,
//! then a watch.
//!
//! Only the API server knows that a pod has finished (kubelets before 1.34 go on listing it) or was
//! replaced under the same name. A watch tells us both without polling.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::watch;

use super::api::{Api, ApiError};
use super::object::{Key, Metadata, Object};
use crate::sample::Health;
use crate::source::vital;

/// This is how long the first round waits for the list, so that labels do not start as guesses.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(2);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const WATCH_SECONDS: std::ops::Range<u64> = 300..600;
const MAX_BACKOFF: Duration = Duration::from_secs(300);
const MAX_LIST_MIB: u64 = 64;
const MAX_EVENT_MIB: u64 = 4;
/// The version to watch from is too old.
const GONE: u16 = 410;

#[derive(Deserialize)]
struct List<T> {
    metadata: Metadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Change<T> {
    Added(T),
    Modified(T),
    Deleted(T),
    Bookmark { metadata: Box<Metadata> },
    Error { code: u16 },
}

pub struct State<T> {
    /// The objects are kept while the API server is away.
    pub objects: BTreeMap<Key, T>,
    pub health: Health,
}

pub struct Reflector<T> {
    state: watch::Receiver<State<T>>,
    /// The watcher waits here until the objects are first needed.
    unstarted: Option<Watcher<T>>,
}

impl<T: Object> Reflector<T> {
    pub fn new(api: Api, min_backoff: Duration) -> Self {
        let health = Health::degraded(
            format!("the API server has not yet listed {}", T::PLURAL),
            "Check that the pod may reach the API server.",
        );
        let (sender, state) = watch::channel(State {
            objects: BTreeMap::new(),
            health,
        });
        Self {
            state,
            unstarted: Some(Watcher {
                api,
                state: sender,
                min_backoff,
                position: None,
            }),
        }
    }

    pub async fn read(&mut self) -> watch::Ref<'_, State<T>> {
        if let Some(watcher) = self.unstarted.take() {
            vital::spawn(T::PLURAL, move || watcher.run());
            let _ = tokio::time::timeout(FIRST_LIST_TIMEOUT, self.state.changed()).await;
        }
        self.state.borrow()
    }
}

struct Watcher<T> {
    api: Api,
    state: watch::Sender<State<T>>,
    min_backoff: Duration,
    /// This is where the next watch starts. `None` calls for a list.
    position: Option<Position>,
}

struct Position {
    path: String,
    version: String,
}

impl<T: Object> Watcher<T> {
    fn run(mut self) {
        let mut backoff = self.min_backoff;
        while !self.state.is_closed() {
            let start = Instant::now();
            match self.follow() {
                Ok(()) | Err(ApiError::Status(GONE)) => {}
                Err(error) => {
                    let reason = format!("cannot read {} from the API server: {error}", T::PLURAL);
                    self.state.send_modify(|state| {
                        state.health = Health::degraded(reason, error.remedy())
                    });
                }
            }
            if start.elapsed().as_secs() >= WATCH_SECONDS.start {
                backoff = self.min_backoff;
            }
            // The wait is jittered, so that a fleet does not come back all at once.
            std::thread::sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }

    fn follow(&mut self) -> Result<(), ApiError> {
        let mut position = self.position.take().map_or_else(|| self.list(), Ok)?;
        let end = self.watch(&mut position);
        if matches!(end, Ok(()) | Err(ApiError::Connection(_))) {
            self.position = Some(position);
        }
        end
    }

    fn list(&self) -> Result<Position, ApiError> {
        for group in T::GROUPS {
            let path = format!("{group}/{}", T::PLURAL);
            // Version 0 is served from the API server's cache, and never reaches etcd.
            match self
                .api
                .get(&path, &[("resourceVersion", "0")], LIST_TIMEOUT)
            {
                Err(ApiError::Status(404)) => {}
                body => {
                    return Ok(Position {
                        path,
                        version: self.replace_all(body?)?,
                    });
                }
            }
        }
        Err(ApiError::Status(404))
    }

    fn replace_all(&self, body: impl Read) -> Result<String, ApiError> {
        let mut body = body.take(MAX_LIST_MIB << 20);
        let list: List<T> = match serde_json::from_reader(&mut body) {
            Err(_) if body.limit() == 0 => return Err(ApiError::TooLarge(MAX_LIST_MIB)),
            list => list?,
        };
        let objects = list
            .items
            .into_iter()
            .flatten()
            .map(|item| (item.metadata().key(), item))
            .collect();
        self.state.send_modify(|state| {
            *state = State {
                objects,
                health: Health::Up,
            }
        });
        Ok(list.metadata.resource_version)
    }

    fn watch(&self, position: &mut Position) -> Result<(), ApiError> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &position.version),
            ("timeoutSeconds", &seconds.to_string()),
        ];
        let mut body = self.api.get(
            &position.path,
            &query,
            Duration::from_secs(seconds) + LIST_TIMEOUT,
        )?;
        self.state.send_modify(|state| state.health = Health::Up);
        while let Some(line) = next_line(&mut body)? {
            position.version = self.apply(serde_json::from_slice(&line)?)?;
        }
        Ok(())
    }

    /// Returns the version that the change brings us to.
    fn apply(&self, change: Change<T>) -> Result<String, ApiError> {
        let (object, exists) = match change {
            Change::Added(object) | Change::Modified(object) => (object, true),
            Change::Deleted(object) => (object, false),
            Change::Bookmark { metadata } => return Ok(metadata.resource_version),
            Change::Error { code } => return Err(ApiError::Status(code)),
        };
        let key = object.metadata().key();
        let version = object.metadata().resource_version.clone();
        self.state.send_modify(|state| {
            if exists {
                state.objects.insert(key, object);
            } else {
                state.objects.remove(&key);
            }
        });
        Ok(version)
    }
}

fn next_line(body: &mut impl BufRead) -> Result<Option<Vec<u8>>, ApiError> {
    let mut line = Vec::new();
    match body
        .take(MAX_EVENT_MIB << 20)
        .read_until(b'\n', &mut line)? as u64
    {
        0 => Ok(None),
        length if length == MAX_EVENT_MIB << 20 => Err(ApiError::TooLarge(MAX_EVENT_MIB)),
        _ => Ok(Some(line)),
    }
}
