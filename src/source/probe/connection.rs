//! A connection asks one probe for windows, on schedule and for other sources, and checks what it
//! answers.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use hopper_protocol::{Message, Request, STEPS_VERSION};

use super::peer::Peer;
use super::registry::{Answer, DeviceUsage, Entry};
use super::status::no_workload;
use super::wire::{End, Wire};
use crate::sample::{DeviceId, Event, Health, Rejection, Sender, Source};
use crate::source::Context;
use crate::source::jitter::jittered;

const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
/// A probe waits out graph captures, and a range request takes several passes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
/// This is enough for a process that uses every GPU of a node, or for each pass of a range request.
const MAX_MESSAGES_PER_ANSWER: usize = 24;
/// A probe connects as CUDA starts. The wait also bounds the windows that reconnecting can earn.
const FIRST_WINDOW_DELAY: Duration = Duration::from_millis(500);
/// This is how soon a closed connection is noticed between windows.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

struct Connection<'a> {
    context: &'a Context,
    wire: Wire,
    peer: Peer,
    entry: Entry,
}

pub fn serve(context: &Context, stream: UnixStream, peer: Peer, entry: Entry) {
    let mut connection = Connection {
        context,
        wire: Wire::new(stream),
        peer,
        entry,
    };
    let Err(end) = connection.run();
    tracing::debug!(pid = connection.peer.pid, ?end, "a probe is gone");
    if let End::Refused(reason) = end {
        context.reject(Source::Probe, reason);
    }
    context.send(Event::ProbeGone {
        connection: connection.entry.id,
    });
    if connection.peer.pid.is_none() {
        context.status(Source::Probe, None, no_workload());
    }
    for device in connection.entry.leave() {
        context.status(Source::Probe, Some(&device), no_workload());
    }
}

impl Connection<'_> {
    fn run(&mut self) -> Result<std::convert::Infallible, End> {
        let Some(Message::Hello { version }) = self.wire.receive(Instant::now() + HELLO_TIMEOUT)?
        else {
            return Err(End::Refused(Rejection::Malformed));
        };
        tracing::debug!(pid = self.peer.pid, version, "a probe has connected");
        let settings = &self.context.settings.probe;
        let request = match version {
            STEPS_VERSION.. => Request::Steps {
                millis: settings.period.as_millis() as u64,
            },
            _ => Request::Trace {
                millis: settings.window.as_millis() as u64,
            },
        };
        let mut due = Instant::now() + FIRST_WINDOW_DELAY;
        loop {
            let job = self.entry.jobs.recv_timeout(
                due.saturating_duration_since(Instant::now())
                    .min(POLL_INTERVAL),
            );
            self.wire.expect_silence()?;
            if !self.context.gate.is_open() {
                due = Instant::now() + POLL_INTERVAL;
            } else if let Ok(job) = job {
                // The asker may have given up.
                let _ = job.answer.send(self.exchange(&job.request)?);
            } else if Instant::now() >= due {
                due = Instant::now() + jittered(settings.period);
                let answer = self.exchange(&request)?;
                self.publish(answer);
            }
        }
    }

    fn exchange(&mut self, request: &Request) -> Result<Answer, End> {
        // Only the range profiler takes anything that another profiler needs.
        let _hold =
            matches!(request, Request::Range { .. }).then(|| self.context.gate.hold(Source::Range));
        self.wire.send(request)?;
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        let mut answer = Answer::default();
        for _ in 0..=MAX_MESSAGES_PER_ANSWER {
            match (self.wire.receive(deadline)?, request) {
                (Some(Message::Done), _) => return Ok(answer),
                (Some(Message::Trace(window)), Request::Trace { .. }) => {
                    answer.events.extend(
                        self.sender(&window.uuid)
                            .map(|from| Event::Trace { from, window }),
                    );
                }
                (Some(Message::Steps(report)), Request::Steps { .. }) => {
                    answer.events.extend(
                        self.sender(&report.uuid)
                            .map(|from| Event::Steps { from, report }),
                    );
                }
                (Some(Message::Range(window)), Request::Range { .. }) => {
                    answer.events.extend(
                        self.sender(&window.uuid)
                            .map(|from| Event::Range { from, window }),
                    );
                }
                (Some(Message::Failed { uuid, reason }), _) => {
                    let reason = reason.replace(char::is_control, " ");
                    answer
                        .failures
                        .extend(self.sender(&uuid).map(|from| (from.device, reason)));
                }
                (None, _) => {}
                (Some(_), _) => return Err(End::Refused(Rejection::Malformed)),
            }
        }
        Err(End::Refused(Rejection::TooFast))
    }

    fn publish(&self, answer: Answer) {
        for event in answer.events {
            let (from, used, health) = match &event {
                Event::Trace { from, window } => (
                    from,
                    DeviceUsage {
                        uuid: window.uuid.clone(),
                        busy: !window.launches.is_empty(),
                    },
                    Health::Up,
                ),
                Event::Steps { from, report } => {
                    let health = report.problem.as_ref().map_or(Health::Up, |problem| {
                        Health::degraded(
                            format!(
                                "some steps are counted and not timed: {}",
                                problem.replace(char::is_control, " ")
                            ),
                            "see docs/probe.md, \"Steps that are not timed\"",
                        )
                    });
                    (
                        from,
                        DeviceUsage {
                            uuid: report.uuid.clone(),
                            busy: !report.kinds.is_empty(),
                        },
                        health,
                    )
                }
                _ => continue,
            };
            let device = from.device.clone();
            self.entry.note(device.clone(), used);
            self.context.send(event);
            self.context.status(Source::Probe, Some(&device), health);
        }
        for (device, reason) in answer.failures {
            let health = Health::absent(
                format!("the probe does not trace: {reason}"),
                "see docs/probe.md, \"When the probe stands down\"",
            );
            self.context.status(Source::Probe, Some(&device), health);
            self.entry.note(
                device,
                DeviceUsage {
                    uuid: String::new(),
                    busy: false,
                },
            );
        }
    }

    /// Returns `None`, and counts a rejection, unless the process uses the device that it names.
    fn sender(&self, uuid: &str) -> Option<Sender> {
        let device = self.own_device(uuid);
        if device.is_none() {
            self.context.reject(Source::Probe, Rejection::ForeignGpu);
            if self.peer.pid.is_none() && self.context.settings.probe.verify_peers {
                let reason = "a probe's process is outside the daemon's PID namespace, so its data cannot be trusted";
                let remedy =
                    "give the daemon the host's PID namespace, or set probe.verify_peers = false";
                self.context
                    .status(Source::Probe, None, Health::broken(reason, remedy));
            }
        }
        Some(Sender {
            connection: self.entry.id,
            device: device?,
            pod_uid: self.peer.pod_uid.clone(),
        })
    }

    fn own_device(&self, uuid: &str) -> Option<DeviceId> {
        let settings = &self.context.settings;
        // The driver's list of processes is as old as the last reading, so a new process waits for the next.
        let deadline = Instant::now() + settings.interval * 2;
        loop {
            let gpus = self.context.gpus();
            let named = gpus
                .iter()
                .find_map(|gpu| Some((gpu, gpu.device_named(uuid)?)));
            let own = named.filter(|(gpu, device)| {
                !settings.probe.verify_peers || self.peer.uses(self.context, gpu, device)
            });
            if own.is_some()
                || Instant::now() >= deadline
                || !self.context.gate.sleep(settings.interval / 4)
            {
                return own.map(|(_, device)| device);
            }
        }
    }
}
