//! This module reads and writes NRI's socket.
//!
//! The socket carries two ttrpc connections: one for calls to the plugin, and one for calls to the
//! runtime. Each is cut into frames that start with the connection's number and a length. A frame
//! can end anywhere in a ttrpc message.

use prost::Message as _;
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};

const PLUGIN_CONNECTION: u32 = 1;
const RUNTIME_CONNECTION: u32 = 2;
const FRAME_HEADER_BYTES: usize = 8;
const MESSAGE_HEADER_BYTES: usize = 10;
const REQUEST: u8 = 1;
const RESPONSE: u8 = 2;
/// ttrpc's own limit is 4 MiB, but containerd 1.7 lists all of its containers in one message.
const MAX_MIB: usize = 16;
/// The runtime fails on a frame that is larger than its read buffer.
const MAX_SENT_FRAME_BYTES: usize = 4096;

#[derive(prost::Message)]
struct Request {
    #[prost(string, tag = "1")]
    service: String,
    #[prost(string, tag = "2")]
    method: String,
    #[prost(bytes = "bytes", tag = "3")]
    payload: Bytes,
}

#[derive(prost::Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    status: Option<Status>,
    #[prost(bytes = "vec", tag = "2")]
    payload: Vec<u8>,
}

#[derive(prost::Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

/// The runtime has called the plugin, and waits for a [`reply`] on this stream.
#[derive(Debug, PartialEq)]
pub struct Call {
    pub stream: u32,
    pub method: String,
    pub payload: Bytes,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FrameError {
    #[error("the runtime sent a message of over {MAX_MIB} MiB")]
    TooLarge,
    #[error("what came from the socket is not NRI's protocol")]
    Malformed,
    #[error("the runtime refused the plugin: {0:.200}")]
    Refused(String),
}

#[derive(Default)]
pub struct Decoder {
    frames: BytesMut,
    calls: BytesMut,
    answers: BytesMut,
}

impl Decoder {
    /// Bytes from the socket are added to this buffer.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.frames
    }

    /// Returns `None` until the buffer holds a whole call.
    pub fn next_call(&mut self) -> Result<Option<Call>, FrameError> {
        loop {
            if let Some((stream, request)) = message::<Request>(&mut self.calls, REQUEST)? {
                return Ok(Some(Call {
                    stream,
                    method: request.method,
                    payload: request.payload,
                }));
            }
            while let Some((_, answer)) = message::<Response>(&mut self.answers, RESPONSE)? {
                if let Some(status) = answer.status.filter(|status| status.code != 0) {
                    return Err(FrameError::Refused(status.message));
                }
            }
            let Some(mut header) = self.frames.get(..FRAME_HEADER_BYTES) else {
                return Ok(None);
            };
            let connection = match header.get_u32() {
                PLUGIN_CONNECTION => &mut self.calls,
                RUNTIME_CONNECTION => &mut self.answers,
                _ => return Err(FrameError::Malformed),
            };
            let length = header.get_u32();
            let Some(part) = take(&mut self.frames, FRAME_HEADER_BYTES, length)? else {
                return Ok(None);
            };
            connection.extend_from_slice(&part);
        }
    }
}

/// Takes the first message off a connection, and returns it with its stream.
fn message<M: prost::Message + Default>(
    connection: &mut BytesMut,
    expected_type: u8,
) -> Result<Option<(u32, M)>, FrameError> {
    let Some(mut header) = connection.get(..MESSAGE_HEADER_BYTES) else {
        return Ok(None);
    };
    let (length, stream) = (header.get_u32(), header.get_u32());
    if header.get_u8() != expected_type {
        return Err(FrameError::Malformed);
    }
    let Some(body) = take(connection, MESSAGE_HEADER_BYTES, length)? else {
        return Ok(None);
    };
    let message = M::decode(body).map_err(|_| FrameError::Malformed)?;
    Ok(Some((stream, message)))
}

/// Takes a header and its body off the buffer once both are there, and returns the body.
fn take(buffer: &mut BytesMut, header: usize, length: u32) -> Result<Option<Bytes>, FrameError> {
    let length = length as usize;
    if length > MAX_MIB << 20 {
        return Err(FrameError::TooLarge);
    }
    Ok((buffer.len() >= header + length).then(|| {
        buffer.advance(header);
        buffer.split_to(length).freeze()
    }))
}

/// Encodes the plugin's first and only call to the runtime.
pub fn call(service: &str, method: &str, payload: Vec<u8>) -> Vec<u8> {
    let request = Request {
        service: service.into(),
        method: method.into(),
        payload: payload.into(),
    };
    encode(RUNTIME_CONNECTION, 1, REQUEST, &request.encode_to_vec())
}

/// Encodes a success. There is no way to send an error, which would fail a container's creation.
pub fn reply(stream: u32, payload: Vec<u8>) -> Vec<u8> {
    let response = Response {
        status: Some(Status::default()),
        payload,
    };
    encode(
        PLUGIN_CONNECTION,
        stream,
        RESPONSE,
        &response.encode_to_vec(),
    )
}

fn encode(connection: u32, stream: u32, message_type: u8, body: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    message.put_u32(body.len() as u32);
    message.put_u32(stream);
    message.put_slice(&[message_type, 0]);
    message.put_slice(body);
    let mut frames = Vec::new();
    for part in message.chunks(MAX_SENT_FRAME_BYTES) {
        frames.put_u32(connection);
        frames.put_u32(part.len() as u32);
        frames.put_slice(part);
    }
    frames
}
