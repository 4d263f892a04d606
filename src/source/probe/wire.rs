//! This module carries messages to and from a probe, within limits of size and time.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use hopper_protocol::{MAX_MESSAGE_BYTES, Message, Request, encode};

use super::limits;
use crate::sample::Rejection;

const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// This enum says why a connection ends.
#[derive(Debug, PartialEq)]
pub enum End {
    Closed,
    Refused(Rejection),
}

pub struct Wire(BufReader<UnixStream>);

impl Wire {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::with_capacity(64 << 10, stream))
    }

    pub fn send(&mut self, request: &Request) -> Result<(), End> {
        let stream = self.0.get_mut();
        let line = encode(request).map_err(|_| End::Closed)?;
        stream
            .set_write_timeout(Some(WRITE_TIMEOUT))
            .and_then(|()| stream.write_all(&line))
            .map_err(|_| End::Closed)
    }

    /// Returns `None` for a kind of message that only a later release knows.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<Message>, End> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            let left = deadline
                .checked_duration_since(Instant::now())
                .ok_or(End::Closed)?;
            let Some(bytes) = self.fill(left)? else {
                continue;
            };
            let length = bytes
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(bytes.len(), |end| end + 1);
            if line.len() + length > MAX_MESSAGE_BYTES {
                return Err(End::Refused(Rejection::TooLarge));
            }
            line.extend_from_slice(&bytes[..length]);
            self.0.consume(length);
        }
        parse(&line).map_err(End::Refused)
    }

    /// Between requests a probe has nothing to say.
    pub fn expect_silence(&mut self) -> Result<(), End> {
        self.fill(Duration::ZERO)?
            .map_or(Ok(()), |_| Err(End::Refused(Rejection::TooFast)))
    }

    /// Returns `None` when nothing came in time.
    fn fill(&mut self, timeout: Duration) -> Result<Option<&[u8]>, End> {
        self.0
            .get_ref()
            .set_read_timeout(Some(timeout.max(Duration::from_micros(1))))
            .map_err(|_| End::Closed)?;
        match self.0.fill_buf() {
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

fn parse(line: &[u8]) -> Result<Option<Message>, Rejection> {
    let message = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(error) if error.to_string().starts_with("unknown variant") => return Ok(None),
        Err(_) => return Err(Rejection::Malformed),
    };
    limits::check(&message)?;
    Ok(Some(message))
}
