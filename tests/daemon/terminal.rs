//! These tests check that others' text reaches the terminal as text, through every command.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use harness::Launch;
use hopper_exporter::sample::{Health, Source};
use hopper_exporter::snapshot::Snapshot;
use serde_json::{Value, json};

use crate::fixture::{recording, text};

const STEERING: [char; 4] = ['\x1b', '\u{9b}', '\u{202e}', '\u{2066}'];
const HOSTILE: &str = "marker\u{202e}\u{2066}\u{9b}\x1b[2J";

#[track_caller]
fn assert_plain(said: &str) {
    assert!(
        said.contains("marker") && !said.contains(STEERING),
        "{said:?}"
    );
}

#[test]
fn analyze_shows_names_and_values_as_text() {
    let report = fs::read_to_string("tests/support/data/ncu/full-raw.csv").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    fs::write(path, report.replace("nvjet", HOSTILE)).unwrap();
    assert_plain(&text(&Launch::new(["analyze", path]).output()));
    let output = Launch::new(["analyze", path, "--json"]).output();
    assert_plain(&text(&output));
    let analysis: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        analysis["kernels"][0]["name"]
            .as_str()
            .unwrap()
            .starts_with(HOSTILE)
    );
    fs::write(path, report.replace("213.188000", HOSTILE)).unwrap();
    assert_plain(&text(&Launch::new(["analyze", path]).output()));
}

#[test]
fn errors_quote_recordings_and_arguments_as_text() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let periods = json!({ "interval": 1, "counters": 10, "roles": 0, "probe": 10, "range": 0 });
    let header = json!({ "format": "hopper-exporter recording", "version": 1, "exporter": "0", "periods": periods });
    let sample = json!({ "at": 0, "event": { HOSTILE: {} } });
    fs::write(path, format!("{header}\n{sample}\n")).unwrap();
    for args in [
        ["serve", "--replay", path],
        ["explain", "--json", path],
        ["analyze", path, HOSTILE],
        ["run", "--", HOSTILE],
    ] {
        let output = Launch::new(args)
            .env("XDG_CACHE_HOME", "/dev/null")
            .output();
        assert!(!output.status.success());
        assert_plain(&text(&output));
    }
}

#[test]
fn a_log_event_is_one_line_of_text() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(format!("{HOSTILE}\nforged"));
    let bytes = fs::read(recording("idle")).unwrap();
    fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    let path = file.to_str().unwrap();
    let warning = String::from_utf8(Launch::new(["explain", path]).output().stderr).unwrap();
    assert_plain(&warning);
    assert_eq!(warning.lines().count(), 1);
    let log = Launch::new(["serve", "--replay", path]).start().log();
    assert_plain(&log);
    let event: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    assert!(event["message"].as_str().unwrap().starts_with(path));
}

#[test]
fn doctor_shows_a_reason_as_text() {
    let launch = Launch::new(["doctor"]);
    let listener = UnixListener::bind(launch.path("control.sock")).unwrap();
    let health = Health::broken(format!("{HOSTILE}\nforged"), HOSTILE);
    let snapshot = Snapshot {
        sources: [(Source::Kubelet, health)].into(),
        ..Snapshot::default()
    };
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        BufReader::new(&stream)
            .read_line(&mut String::new())
            .unwrap();
        writeln!(stream, "{}", json!({ "Ok": snapshot })).unwrap();
    });
    let said = text(&launch.output());
    assert_plain(&said);
    assert!(said.contains("\\u001b[2J\\nforged"), "{said}");
}
