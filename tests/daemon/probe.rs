//! These tests cover the real CUPTI tracer, loaded by `run --cupti` into a process that uses the
//! stand-ins.

use std::path::Path;

use harness::{Daemon, Host, eventually};
use hopper_exporter::sample::Event;

use crate::fixture::{Fixture, await_state, in_repository, on_gpu, one_gpu, samples, text};

fn compile(fixture: &Fixture, source: &str, output: &Path, options: &[&str]) {
    let folder = format!("-L{}", fixture.libraries.folder.display());
    let source = in_repository("tests/support/standin/cupti").join(source);
    harness::compile(
        &source,
        output,
        &[&[&folder, "-l:libcupti.so.13"], options].concat(),
    );
}

/// The host obeys `first` before CUDA starts.
fn start_host(fixture: &Fixture, first: Option<&str>) -> Host {
    let program = fixture.folder.path().join("host");
    if !program.exists() {
        // The host is linked as PyTorch is, so the probe must get past imports that are read-only.
        compile(
            fixture,
            "host.c",
            &program,
            &["-ldl", "-Wl,-z,relro,-z,now"],
        );
    }
    let mut command = fixture.run(&["--cupti"]);
    command
        .arg(program)
        .args(first)
        .envs(fixture.libraries.environment());
    fixture.start_host(command)
}

#[track_caller]
fn await_fill(daemon: &Daemon, fill: f64) {
    daemon.until(|scrape| {
        on_gpu(scrape, "hopper_fragment_fill_ratio", 0).is_some_and(|got| (got - fill).abs() < 1e-9)
    });
}

#[test]
fn shapes_come_from_captures_and_from_eager_calls() {
    let fixture = one_gpu();
    let mut host = start_host(&fixture, None);
    // The daemon is absent at the capture.
    host.send("graph 1");
    let daemon = fixture.launch(&["serve"]).start();
    await_fill(&daemon, 0.125);
    host.send("eager 4");
    await_fill(&daemon, 0.5);
    host.send("graph 8");
    await_fill(&daemon, 1.0);
    host.finish();
    await_state(&daemon, "probe", 0, "absent", "no workload");
    assert!(!daemon.scrape().has("hopper_fragment_fill_ratio"));
}

#[test]
fn data_flows_again_after_the_daemon_is_killed_inside_a_window() {
    let fixture = one_gpu();
    let mut host = start_host(&fixture, None);
    host.send("graph 2");
    let first = fixture.launch(&["serve"]).start();
    host.send("await-window");
    drop(first);
    await_fill(&fixture.launch(&["serve"]).start(), 0.25);
    host.finish();
}

#[test]
fn a_window_may_hold_a_capture_a_fork_and_an_exit() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, None);
    host.send("await-window");
    // It would outlast the window, and the stand-in ends the host if tracing is toggled meanwhile.
    host.send("slow-graph 4");
    await_fill(&daemon, 0.5);
    host.send("await-window");
    assert_eq!(host.send("fork 200"), 0);
    host.send("await-window");
    host.finish();
}

#[test]
fn a_profiler_gets_cupti_even_inside_a_window() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, None);
    host.send("eager 8");
    host.send("await-window");
    assert_eq!(
        host.send("profiler"),
        0,
        "its subscription failed, or tracing was left on"
    );
    await_state(&daemon, "probe", 0, "absent", "another profiler");
    host.finish();
}

#[test]
fn it_stands_down_for_an_earlier_profiler_and_for_an_old_cupti() {
    for (fault, first, reason) in [
        ("", Some("profiler"), "another profiler"),
        ("old", None, "older than 13.0.85"),
    ] {
        let fixture = one_gpu();
        fixture.libraries.set_fault(fault);
        let host = start_host(&fixture, first);
        await_state(
            &fixture.launch(&["serve"]).start(),
            "probe",
            0,
            "absent",
            reason,
        );
        host.finish();
    }
}

#[test]
fn two_processes_add_up_and_have_no_range_window() {
    let fixture = one_gpu();
    let daemon = fixture
        .launch(&["serve"])
        .set("range.enabled", "true")
        .start();
    let hosts = ["eager 1", "eager 8"].map(|order| {
        let mut host = start_host(&fixture, None);
        host.send(order);
        host
    });
    daemon.until(|scrape| {
        on_gpu(scrape, "hopper_fragment_fill_ratio", 0)
            .is_some_and(|fill| fill > 0.13 && fill < 0.99)
    });
    let refused = daemon.control(&["range"]);
    assert!(
        !refused.status.success() && text(&refused).contains("several processes"),
        "{}",
        text(&refused)
    );
    hosts.into_iter().for_each(Host::finish);
}

#[test]
fn a_range_window_gives_every_stall_reason_or_says_why_not() {
    let fixture = one_gpu();
    let daemon = fixture
        .launch(&["serve"])
        .set("range.enabled", "true")
        .set("range.window", "50ms")
        .start();
    let mut host = start_host(&fixture, None);
    host.send("graph 8");
    await_fill(&daemon, 1.0);
    fixture.libraries.set_fault("unprivileged");
    assert!(text(&daemon.control(&["range"])).contains("no privilege"));
    fixture.libraries.set_fault("");
    assert!(daemon.control(&["range"]).status.success());
    let scrape = daemon.until(|scrape| {
        scrape
            .all("hopper_range_tensor_operations_total", &[])
            .len()
            == 3
    });
    let stalls = scrape.all("hopper_range_warp_stall_ratio", &[]);
    assert_eq!(stalls.len(), 19);
    assert!((stalls.iter().map(|series| series.value).sum::<f64>() - 1.0).abs() < 1e-9);
    assert!(on_gpu(&scrape, "hopper_range_pause_seconds_total", 0) > Some(0.0));
    host.finish();
}

#[test]
fn a_profiler_that_is_loaded_later_gets_cupti_with_no_daemon() {
    let fixture = one_gpu();
    compile(
        &fixture,
        "profiler.c",
        &fixture.libraries.folder.join("libprofiler.so"),
        &["-shared", "-fPIC"],
    );
    let mut host = start_host(&fixture, None);
    assert_eq!(host.send("late-profiler"), 0);
    host.finish();
}

#[test]
fn a_role_window_has_every_sample_in_order_and_a_trace() {
    let fixture = one_gpu();
    let file = fixture.folder.path().join("roles.gz");
    let recorder = fixture
        .sampling(&["record", file.to_str().unwrap(), "--listen", "127.0.0.1:0"])
        .start();
    let mut host = start_host(&fixture, None);
    host.send("graph 8");
    await_fill(&recorder, 1.0);
    let found = eventually(|| {
        samples(&file)
            .into_iter()
            .find_map(|sample| match sample.event {
                Event::RoleCounters {
                    counters, window, ..
                } => Some((counters, window)),
                _ => None,
            })
    });
    let (counters, window) = found.unwrap();
    assert_eq!(
        counters.ends_ns,
        (1..12).map(|count| count * 10_000).collect::<Vec<_>>()
    );
    assert!(!window.launches.is_empty());
    host.finish();
}

#[test]
fn it_traces_only_in_the_windows_that_it_is_asked_for() {
    let fixture = one_gpu();
    let mut host = start_host(&fixture, None);
    host.send("eager 8");
    assert_eq!(host.send("traced-steps 300"), 0);
    let _daemon = fixture
        .launch(&["serve"])
        .set("probe.period", "1h")
        .set("probe.window", "1s")
        .start();
    host.send("await-window");
    host.send("await-rest");
    assert_eq!(host.send("traced-steps 300"), 0);
    host.finish();
}

#[test]
fn a_profiler_that_starts_inside_a_capture_finds_tracing_off() {
    let fixture = one_gpu();
    let daemon = fixture
        .launch(&["serve"])
        .set("probe.period", "10s")
        .set("probe.window", "2s")
        .start();
    let mut host = start_host(&fixture, None);
    host.send("await-window");
    assert_eq!(host.send("profiler-in-capture"), 0);
    await_state(&daemon, "probe", 0, "absent", "another profiler");
    host.finish();
}

#[test]
fn a_profiler_ends_a_range_pass() {
    let fixture = one_gpu();
    let daemon = fixture
        .launch(&["serve"])
        .set("range.enabled", "true")
        .set("range.window", "2s")
        .start();
    let mut host = start_host(&fixture, None);
    host.send("graph 8");
    await_fill(&daemon, 1.0);
    std::thread::scope(|scope| {
        let range = scope.spawn(|| daemon.control(&["range"]));
        assert_eq!(
            host.send("profiler-in-range"),
            0,
            "the pass was left running"
        );
        assert!(text(&range.join().unwrap()).contains("starting a profiler"));
    });
    host.finish();
}

#[test]
fn a_failed_end_of_a_capture_ends_no_other() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, None);
    host.send("await-window");
    // The stand-in ends the host if a window starts during the capture.
    host.send("graph-with-failed-end 4");
    await_fill(&daemon, 0.5);
    host.finish();
}

#[test]
fn a_cupti_that_is_refused_leaves_room_for_the_frameworks() {
    let fixture = one_gpu();
    fixture.libraries.set_fault("old");
    let [toolkit, wheel] = ["toolkit", "wheel"].map(|name| fixture.folder.path().join(name));
    let source = in_repository("tests/support/standin/cupti/second_cupti.c");
    let library = ["-shared", "-fPIC", "-Wl,-soname,libcupti.so.13"];
    std::fs::create_dir(&toolkit).unwrap();
    std::fs::create_dir(&wheel).unwrap();
    harness::compile(
        &source,
        &toolkit.join("libcupti.so.13"),
        &[&library[..], &["-DOLD"]].concat(),
    );
    harness::compile(
        &source,
        &wheel.join("libcupti.so.13"),
        &[&library[..], &["-DNEW"]].concat(),
    );
    let search = format!("-L{}", wheel.display());
    let framework = [
        "-shared",
        "-fPIC",
        "-DFRAMEWORK",
        &search,
        "-l:libcupti.so.13",
        "-Wl,-rpath,$ORIGIN",
    ];
    harness::compile(&source, &wheel.join("libframework.so"), &framework);
    harness::compile(&source, &fixture.folder.path().join("host"), &["-ldl"]);
    std::fs::rename(
        fixture.libraries.folder.join("libcublasLt.so.13"),
        toolkit.join("libcublasLt.so.13"),
    )
    .unwrap();
    std::fs::remove_file(fixture.libraries.cupti()).unwrap();

    let mut command = fixture.run(&["--cupti"]);
    command
        .arg("./host")
        .current_dir(fixture.folder.path())
        .envs(fixture.libraries.environment());
    assert_eq!(text(&command.output().unwrap()), "the framework loads\n");
}
