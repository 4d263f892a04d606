//! This module carries messages to and from a probe, within limits of size and time.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use hopper_protocol::{Message, Request, encode};

use super::budget::{Held, Meter};
use super::{limits, lists};
use crate::sample::{Rejection, size};

const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// A hello is no longer than this. Such a message costs so little that it needs no turn.
pub const SHORT_MESSAGE_BYTES: usize = 4096;

/// This enum says why a connection ends.
#[derive(Debug, PartialEq)]
pub enum End {
    Closed,
    Refused(Rejection),
}

impl From<Rejection> for End {
    fn from(reason: Rejection) -> Self {
        Self::Refused(reason)
    }
}

pub struct Wire<'a> {
    input: BufReader<&'a UnixStream>,
    meter: &'a Meter,
}

impl<'a> Wire<'a> {
    pub fn new(stream: &'a UnixStream, meter: &'a Meter) -> Self {
        Self {
            input: BufReader::with_capacity(64 << 10, stream),
            meter,
        }
    }

    pub fn send(&mut self, request: &Request) -> Result<(), End> {
        let stream = self.input.get_mut();
        let line = encode(request).map_err(|_| End::Closed)?;
        stream
            .set_write_timeout(Some(WRITE_TIMEOUT))
            .and_then(|()| stream.write_all(&line))
            .map_err(|_| End::Closed)
    }

    /// Returns the next message with its share of the budget, or `None` as [`parse`] does.
    pub fn receive(
        &mut self,
        deadline: Instant,
        max_bytes: usize,
    ) -> Result<Option<(Message, Held<'a>)>, End> {
        let meter = self.meter;
        let (line, held) = self.read_line(deadline, max_bytes)?;
        let is_short = line.len() <= SHORT_MESSAGE_BYTES;
        let work = move || -> Result<_, End> {
            let message = parse(&line)?;
            drop((line, held));
            let Some(message) = message else {
                return Ok(None);
            };
            let held = meter.hold(size::of_message(&message))?;
            Ok(Some((message, held)))
        };
        if is_short {
            work()
        } else {
            meter.in_turn(work)?
        }
    }

    fn read_line(
        &mut self,
        deadline: Instant,
        max_bytes: usize,
    ) -> Result<(Vec<u8>, Held<'a>), End> {
        let meter = self.meter;
        let mut line = Vec::new();
        let mut held = meter.hold(0)?;
        while line.last() != Some(&b'\n') {
            let left = deadline
                .checked_duration_since(Instant::now())
                .ok_or(End::Closed)?;
            let Some(bytes) = self.fill(left)? else {
                continue;
            };
            meter.wait_for_credit()?;
            let length = bytes
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(bytes.len(), |end| end + 1);
            let needed = line.len() + length;
            if needed > max_bytes {
                return Err(End::Refused(Rejection::TooLarge));
            }
            if needed > line.capacity() {
                held.grow_to(needed.next_power_of_two())?;
                line.reserve_exact(needed.next_power_of_two() - line.len());
            }
            line.extend_from_slice(&bytes[..length]);
            self.input.consume(length);
        }
        Ok((line, held))
    }

    /// Between requests a probe has nothing to say.
    pub fn expect_silence(&mut self) -> Result<(), End> {
        self.fill(Duration::ZERO)?
            .map_or(Ok(()), |_| Err(End::Refused(Rejection::TooFast)))
    }

    /// Returns `None` when nothing came in time.
    fn fill(&mut self, timeout: Duration) -> Result<Option<&[u8]>, End> {
        self.input
            .get_ref()
            .set_read_timeout(Some(timeout.max(Duration::from_micros(1))))
            .map_err(|_| End::Closed)?;
        match self.input.fill_buf() {
            Ok([]) => Err(End::Closed),
            Ok(bytes) => Ok(Some(bytes)),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(None)
            }
            Err(_) => Err(End::Closed),
        }
    }
}

/// Reads one line within the limits. Returns `None` for a kind of message that only a later release
/// knows.
pub fn parse(line: &[u8]) -> Result<Option<Message>, Rejection> {
    lists::check(line)?;
    let message = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(error) if error.to_string().starts_with("unknown variant") => return Ok(None),
        Err(_) => return Err(Rejection::Malformed),
    };
    limits::check(&message)?;
    Ok(Some(message))
}
