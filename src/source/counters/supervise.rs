//! This module runs the child for one window, passes on what it reports, and ends it if it
//! overstays.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use hopper_protocol::Request;

use super::child::{COMMAND, ROLE_TRACE, Report};
use crate::sample::{Counter, CounterTimeline, DeviceId, Event, Health};
use crate::source::Context;
use crate::source::probe::{Answer, Probes};

/// The child may run this long beyond the window itself. A healthy child needs about two seconds.
const GRACE_PERIOD: Duration = Duration::from_secs(20);
/// This is how soon a pause or a stop ends the child.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const REAP_TIMEOUT: Duration = Duration::from_secs(2);
const TRACE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Outcome {
    pub health: Health,
    pub held: Duration,
    pub took_roles: bool,
    pub sm_active: Option<f64>,
}

impl From<Health> for Outcome {
    fn from(health: Health) -> Self {
        Self {
            health,
            held: Duration::ZERO,
            took_roles: false,
            sm_active: None,
        }
    }
}

/// Returns `None` when a pause or a stop cut the window short. With `roles`, a role window follows
/// if one process with the probe is busy on the GPU.
pub fn run(context: &Context, device: &DeviceId, roles: Option<&Probes>) -> Option<Outcome> {
    let (mut child, reports) = match spawn(context, device) {
        Ok(started) => started,
        Err(error) => {
            return Some(
                Health::broken(
                    format!("cannot start the sampler: {error}"),
                    "check the daemon's process and memory limits",
                )
                .into(),
            );
        }
    };
    let started = Instant::now();
    let mut held = Duration::ZERO;
    let mut trace = None;
    let mut sm_active = None;
    let health = loop {
        match reports.recv_timeout(POLL_INTERVAL) {
            Ok(Report::AskingForRoles) => {
                if let Some(mut input) = child
                    .stdin
                    .take()
                    .filter(|_| roles.is_some_and(|probes| probes.can_ask(device)))
                {
                    // A child that is gone shows in its reports.
                    let _ = input.write_all(b"\n");
                }
            }
            Ok(Report::AboutToSample) => {
                let request = |_| Request::Trace {
                    millis: ROLE_TRACE.as_millis() as u64,
                };
                trace = roles.and_then(|probes| probes.ask(device, request).ok());
            }
            Ok(Report::Timeline(counters)) => send_roles(context, device, counters, trace.as_ref()),
            Ok(Report::Window(window)) => {
                held = Duration::try_from_secs_f64(window.held_seconds).unwrap_or_default();
                sm_active = window.values.get(&Counter::SmActive).copied();
                context.send(Event::Counters(window));
            }
            Ok(Report::Done(health)) => break Some(health),
            Err(_) if !context.gate.is_open() => break None,
            Err(RecvTimeoutError::Timeout)
                if started.elapsed() < context.settings.counters.window + GRACE_PERIOD => {}
            Err(error) => {
                held = started.elapsed();
                break Some(ended_early(&mut child, error));
            }
        }
    };
    end(child);
    Some(Outcome {
        health: health?,
        held,
        took_roles: trace.is_some(),
        sm_active,
    })
}

fn spawn(context: &Context, device: &DeviceId) -> io::Result<(Child, Receiver<Report>)> {
    let settings = &context.settings.counters;
    // This path is the running release even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("hopper-exporter").args([
        COMMAND,
        "--uuid",
        &device.uuid,
        "--window",
        &format!("{}ms", settings.window.as_millis()),
    ]);
    if let Some(library) = &settings.library {
        command.arg("--library").arg(library);
    }
    if let Some(version) = context
        .gpus()
        .into_iter()
        .find_map(|gpu| gpu.driver_version)
    {
        command.arg("--driver-version").arg(version);
    }
    // CUDA then leaves the other GPUs alone, lost ones too.
    command
        .env("CUDA_VISIBLE_DEVICES", &device.uuid)
        .env_remove(hopper_protocol::INJECTION_VARIABLE);
    // In a group of its own, Ctrl-C at a terminal reaches the daemon alone.
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let output = child.stdout.take();
    let (sender, reports) = mpsc::channel();
    thread::spawn(move || {
        // A library may print there too.
        let lines = output
            .into_iter()
            .flat_map(|output| BufReader::new(output).split(b'\n').map_while(Result::ok));
        lines
            .filter_map(|line| serde_json::from_slice(&line).ok())
            .try_for_each(|report| sender.send(report).ok())
    });
    Ok((child, reports))
}

fn send_roles(
    context: &Context,
    device: &DeviceId,
    counters: CounterTimeline,
    trace: Option<&Receiver<Answer>>,
) {
    let events = trace
        .and_then(|trace| trace.recv_timeout(TRACE_TIMEOUT).ok())
        .map(|answer| answer.events);
    let window = events.into_iter().flatten().find_map(|event| match event {
        Event::Trace { from, window } if from.device == *device => Some(window),
        _ => None,
    });
    if let Some(window) = window {
        context.send_from_tenant(Event::RoleCounters {
            device: device.clone(),
            counters,
            window,
        });
    }
}

fn ended_early(child: &mut Child, error: RecvTimeoutError) -> Health {
    let status = (error == RecvTimeoutError::Disconnected)
        .then(|| reap(child))
        .flatten();
    let reason = status.map_or("the sampler hung and was killed".into(), |status| {
        format!("the sampler ended early ({status})")
    });
    Health::broken(
        reason,
        "it is tried again; if this lasts, check the memory limit, dmesg, and that CUPTI fits the driver",
    )
}

fn end(mut child: Child) {
    // Its last report comes after it has let the counters go, and a kill is safe at any moment.
    let _ = child.kill();
    if reap(&mut child).is_none() {
        // The child is stuck in the driver. The other GPUs must not wait for it.
        thread::spawn(move || child.wait());
    }
}

fn reap(child: &mut Child) -> Option<std::process::ExitStatus> {
    let deadline = Instant::now() + REAP_TIMEOUT;
    loop {
        match child.try_wait() {
            Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            status => return status.ok().flatten(),
        }
    }
}
