//! This module holds an HTTP client that shows what is on the wire.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Result, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::{Daemon, Scrape};

pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }

    pub fn refused(&self, reason: &str) -> f64 {
        Scrape::parse(self.text())
            .value("hopper_http_refused_total", &[("reason", reason)])
            .unwrap()
    }
}

pub fn connect(daemon: &Daemon) -> TcpStream {
    let stream = TcpStream::connect(&daemon.address).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// `request` is such as `GET /metrics`, and each of `headers` ends with its line.
pub fn ask(stream: &mut (impl Read + Write), request: &str, headers: &str) -> Result<Answer> {
    stream
        .write_all(format!("{request} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").as_bytes())?;
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines();
    let first = lines.next().ok_or(ErrorKind::UnexpectedEof)??;
    let status = first
        .split(' ')
        .nth(1)
        .and_then(|code| code.parse().ok())
        .ok_or(ErrorKind::InvalidData)?;
    let headers: BTreeMap<_, _> = lines
        .map_while(|line| {
            line.ok()?
                .split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body)?;
    Ok(Answer {
        status,
        headers,
        body,
    })
}

pub fn get(daemon: &Daemon, route: &str, headers: &str) -> Answer {
    ask(&mut connect(daemon), &format!("GET {route}"), headers).unwrap()
}

pub fn basic(credentials: &str) -> String {
    format!(
        "Authorization: Basic {}\r\n",
        BASE64_STANDARD.encode(credentials)
    )
}

/// Waits for the server to close the connection.
pub fn is_closed(stream: &mut impl Read) -> bool {
    !stream
        .read_to_end(&mut Vec::new())
        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
