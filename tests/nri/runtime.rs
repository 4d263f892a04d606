//! This module holds the runtime's side of NRI's socket. It speaks as CRI-O, which names each
//! container's root folder in its request.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use harness::eventually;
use prost::bytes::{Buf, BufMut};

use crate::proto::{Proto, proto};

/// This is the read buffer of the real runtime, which fails on a larger frame.
const FRAME_BYTES: usize = 4096;

pub struct Runtime {
    pub socket: UnixStream,
    stream: u32,
    /// What the runtime sends is cut into frames of this size.
    pub frame_bytes: usize,
}

impl Runtime {
    /// Waits for the plugin, and answers its registration with this status.
    pub fn register(listener: &UnixListener, status: Proto) -> Self {
        listener.set_nonblocking(true).unwrap();
        let (socket, _) = eventually(|| listener.accept().ok()).expect("no plugin came");
        let timeout = Some(Duration::from_secs(60));
        socket.set_read_timeout(timeout).unwrap();
        let mut runtime = Self {
            socket,
            stream: 1,
            frame_bytes: FRAME_BYTES,
        };
        let request = runtime.receive(2, 1);
        assert_eq!(
            [request.text(1), request.text(2)],
            ["nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin"]
        );
        let registration = request.get(3);
        assert_eq!(
            [registration.text(1), registration.text(2)],
            ["hopper-exporter", "99"]
        );
        runtime.send(2, 2, &proto().with(1, status));
        runtime
    }

    /// Takes the plugin up to the point where it waits for the list of containers.
    pub fn configure(listener: &UnixListener, settings: Proto) -> Self {
        let mut runtime = Self::register(listener, proto());
        let events = runtime.call("Configure", settings).text(2);
        assert_eq!(events, 0b110_0000_1000.to_string());
        runtime
    }

    /// Any error in a reply would fail a container.
    pub fn call(&mut self, method: &str, payload: Proto) -> Proto {
        self.stream += 2;
        let request = proto().with(1, "nri.pkg.api.v1alpha1.Plugin");
        self.send(1, 1, &request.with(2, method).with(3, payload));
        let response = self.receive(1, 2);
        assert_eq!(response.get(1), proto(), "{method}");
        response.get(2)
    }

    /// Returns the plugin's adjustment.
    pub fn create(&mut self, pod: &Proto, container: &Proto) -> Proto {
        self.call("CreateContainer", proto().with(1, pod).with(2, container))
            .get(1)
    }

    fn send(&mut self, connection: u32, message_type: u8, body: &Proto) {
        let mut message = Vec::new();
        message.put_u32(body.0.len() as u32);
        message.put_u32(self.stream);
        message.extend([message_type, 0].iter().chain(&body.0));
        for part in message.chunks(self.frame_bytes) {
            let header = [connection, part.len() as u32].map(u32::to_be_bytes);
            let frame = [header.as_flattened(), part].concat();
            self.socket.write_all(&frame).unwrap();
        }
    }

    fn receive(&mut self, connection: u32, message_type: u8) -> Proto {
        let mut message = Vec::new();
        while message.len() < 10 || message.len() < 10 + (&message[..]).get_u32() as usize {
            let mut header = [0; 8];
            self.socket.read_exact(&mut header).unwrap();
            let mut header = &header[..];
            assert_eq!(header.get_u32(), connection);
            let mut part = vec![0; header.get_u32() as usize];
            assert!(part.len() <= FRAME_BYTES);
            self.socket.read_exact(&mut part).unwrap();
            message.extend(part);
        }
        assert_eq!((&message[4..]).get_u32(), self.stream);
        assert_eq!(message[8], message_type);
        Proto(message.split_off(10))
    }
}

/// A pod's id is its name.
pub fn pod(namespace: &str, name: &str, annotation: Option<&str>) -> Proto {
    let pod = proto().with(1, name).with(2, name).with(4, namespace);
    let annotations = annotation.into_iter();
    annotations.fold(pod, |pod, value| pod.pair(6, crate::ANNOTATION, value))
}

/// Makes the container `engine` of a pod, with no GPU. Its id is `POD-engine`.
pub fn container(pod: &str, root: &Path) -> Proto {
    let root = root.to_str().unwrap();
    proto()
        .with(1, format!("{pod}-engine"))
        .with(2, pod)
        .with(3, "engine")
        .pair(6, "io.kubernetes.cri-o.MountPoint", root)
}

/// Writes each variable of an adjustment as `NAME=VALUE`.
pub fn variables(adjustment: &Proto) -> Vec<String> {
    let entry = |pair: &Proto| format!("{}={}", pair.text(1), pair.text(2));
    adjustment.all(4).iter().map(entry).collect()
}
