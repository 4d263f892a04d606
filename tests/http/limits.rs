use std::io::Write;

use harness::{Daemon, Launch};

use crate::client::{ask, connect, get, is_closed};
use crate::until;

fn daemon(timeout: &str) -> Daemon {
    Launch::new(["serve"])
        .set("web.max_connections", "8")
        .set("web.timeout", timeout)
        .start()
}

fn refused(daemon: &Daemon, reason: &str) -> f64 {
    ask(&mut connect(daemon), "GET /metrics", "").map_or(0.0, |answer| answer.refused(reason))
}

#[test]
fn silent_and_slow_clients_make_room_for_a_scrape() {
    let daemon = daemon("1h");
    let mut crowd = Vec::new();
    for number in 0..100 {
        let mut stream = connect(&daemon);
        if number % 2 == 0 {
            stream.write_all(b"GET /metrics HTTP/1.1\r\nHos").unwrap();
        }
        crowd.push(stream);
        assert_eq!(get(&daemon, "/metrics", "").status, 200);
    }
    assert!(crowd[..92].iter_mut().all(is_closed));
    until(&daemon, || refused(&daemon, "evicted") >= 92.0);
}

#[test]
fn an_unfinished_request_is_cut_off_and_counted() {
    let daemon = daemon("200ms");
    let mut stream = connect(&daemon);
    stream.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    assert!(is_closed(&mut stream));
    until(&daemon, || refused(&daemon, "timeout") >= 1.0);
}

#[test]
fn a_client_that_never_reads_is_cut_off() {
    let daemon = daemon("500ms");
    let mut stream = connect(&daemon);
    // The answers fill the socket's buffers, and then so do the requests.
    while stream
        .write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .is_ok()
    {}
    until(&daemon, || refused(&daemon, "timeout") >= 1.0);
}

#[test]
fn malformed_and_huge_requests_cost_only_their_connection() {
    let daemon = daemon("1h");
    assert_eq!(
        ask(&mut connect(&daemon), "\u{1}\u{2} nonsense", "")
            .unwrap()
            .status,
        400
    );
    let huge = ask(
        &mut connect(&daemon),
        "GET /metrics",
        &format!("Cookie: {}\r\n", "x".repeat(200_000)),
    );
    assert!(huge.map_or(true, |answer| answer.status == 431));
    assert_eq!(get(&daemon, "/metrics", "").status, 200);
}
