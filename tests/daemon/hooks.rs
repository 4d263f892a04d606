//! These tests run the real default probe, preloaded by `run` into an engine on the stand-in driver.
//!
//! Each host fails at its exit unless every kernel that it launched ran once, with its own arguments.

use std::os::unix::net::UnixListener;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use harness::{Daemon, Host, eventually};
use hopper_exporter::sample::Event;
use hopper_protocol::{
    AttentionBatch, ExpertCall, Kernel, Launch, Message, Request, StepDetail, StepKind,
};

use crate::engine::{BUILT, FakeDaemon, start_host};
use crate::fixture::{await_state, on_gpu, one_gpu, samples, text};

/// A step has the layers' kernels, the output head and the sampler.
const KERNELS_PER_STEP: u64 = 30;

fn true_nanoseconds(kernel: &Kernel) -> u64 {
    let times = [
        ("rms", 2),
        ("reshape", 3),
        ("flash", 20),
        ("_gumbel", 5),
        ("nvjet", 10),
        ("side", 7),
        ("fused_moe", 30),
    ];
    1000 * times
        .iter()
        .find(|(start, _)| kernel.name.starts_with(start))
        .unwrap()
        .1
}

#[track_caller]
fn assert_true_times(step: &[(Kernel, Launch)]) {
    for (kernel, launch) in step {
        // The stand-in has no pause between kernels, so a bracket's cost reads half a stamp too high.
        let error = if launch.graph_launch == 0 { 500 } else { 0 };
        assert_eq!(
            launch.duration_ns + error,
            true_nanoseconds(kernel),
            "{kernel:?} {launch:?}"
        );
    }
}

#[track_caller]
fn await_value(daemon: &Daemon, name: &str, value: f64) {
    daemon.until(|scrape| on_gpu(scrape, name, 0).is_some_and(|got| (got - value).abs() < 1e-9));
}

#[test]
fn every_step_of_every_thread_is_counted_however_the_driver_is_found() {
    for way in ["v1", "v2", "per-thread", "dlsym", "linked"] {
        let fixture = one_gpu();
        let daemon = fixture.launch(&["serve"]).start();
        let mut host = start_host(&fixture, way, None);
        // A capture starts the probe. A step opens only at the thread's first launch.
        host.send("tensor-maps 1");
        await_value(&daemon, "hopper_counted_steps_total", 0.0);
        // One thread runs a graph, one piecewise graphs, and one no graph. A thread's last step stays open.
        host.send("threads 1001");
        await_value(&daemon, "hopper_counted_steps_total", 3000.0);
        let scrape = daemon.scrape();
        assert_eq!(
            on_gpu(&scrape, "hopper_counted_step_rows_sum", 0),
            Some(24_000.0),
            "{way}"
        );
        let launches = on_gpu(&scrape, "hopper_counted_launches_total", 0).unwrap() as u64;
        // The first norm of the thread with no graph comes before any GEMM.
        assert!(
            launches.abs_diff(3000 * KERNELS_PER_STEP) <= 1,
            "{way}: {launches}"
        );
        assert_eq!(
            on_gpu(&scrape, "hopper_step_rows_count", 0),
            Some(3000.0),
            "{way}"
        );
        assert!(
            (1..300).contains(&host.send("count clone-launches")),
            "{way}"
        );
        assert_eq!(
            host.send("count legacy-stamps") == 0,
            way == "per-thread",
            "{way}"
        );
        assert_eq!(
            host.send("count graphs"),
            0,
            "{way}: a clone outlived its graph"
        );
        host.finish();
    }
}

#[test]
fn times_and_shapes_are_the_kernels_own_in_each_kind_of_step() {
    for (order, graphs) in [("graph 4", 1), ("piecewise 4", 5), ("eager 4", 0)] {
        let fixture = one_gpu();
        let (mut daemon, host) = FakeDaemon::start(&fixture, "v2", order);
        let step = daemon.timed_step(KERNELS_PER_STEP);
        assert_true_times(&step);
        for (kernel, _) in &step {
            let by_driver = 384 / kernel.block[0];
            assert_eq!(kernel.max_active_blocks, Some(by_driver), "{order}");
        }
        let mut numbers: Vec<_> = step
            .iter()
            .map(|(_, launch)| launch.graph_launch)
            .filter(|&n| n > 0)
            .collect();
        numbers.dedup();
        assert_eq!(numbers.len(), graphs, "{order}");
        let features: Vec<_> = step
            .iter()
            .filter_map(|(kernel, _)| Some(kernel.gemm?.m))
            .collect();
        assert_eq!(
            features,
            [[6144, 4096, 28672, 4096].repeat(4), vec![128_256]].concat(),
            "{order}"
        );
        host.finish();
    }
}

#[test]
fn a_stamped_clone_keeps_its_branches() {
    let fixture = one_gpu();
    let (mut daemon, host) = FakeDaemon::start(&fixture, "v2", "branches 8");
    let step = daemon.timed_step(KERNELS_PER_STEP + 1);
    assert_true_times(&step);
    assert_eq!(step[1].1.start_ns, step[2].1.start_ns);
    assert!(step[3].1.start_ns >= step[1].1.end_ns().max(step[2].1.end_ns()));
    host.finish();
}

#[test]
fn the_driver_keeps_only_the_nodes_that_cannot_be_saved_whole() {
    // The four attention kernels are cooperative. Without the sizes of parameters, only the 16 GEMMs
    // can be saved, whose arguments are in buffers.
    for (first, order, kept) in [
        ("run 0", "graph 8", 4),
        ("run 0", "later-attribute 8", 5),
        ("fail cuFuncGetParamInfo", "graph 8", 12),
    ] {
        let fixture = one_gpu();
        let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "tensor-maps 1");
        host.send(first);
        host.send(order);
        assert_eq!(host.send("count kept-nodes"), kept, "{first}, {order}");
        assert_true_times(&daemon.timed_step(KERNELS_PER_STEP));
        host.finish();
    }
}

#[test]
fn the_daemon_gets_views_roles_and_gaps() {
    let fixture = one_gpu();
    let mut host = start_host(&fixture, "v2", None);
    // The daemon is absent at the capture.
    host.send("graph 1");
    let daemon = fixture.launch(&["serve"]).start();
    await_value(&daemon, "hopper_family_fragment_fill_ratio", 0.125);
    await_value(&daemon, "hopper_role_known_ratio", 1.0);
    // The kernels take 0.3 ms of a step that lasts over a millisecond.
    daemon
        .until(|scrape| on_gpu(scrape, "hopper_kernel_gap_ratio", 0).is_some_and(|gap| gap > 0.7));
    host.send("eager 4");
    await_value(&daemon, "hopper_family_fragment_fill_ratio", 0.5);
    drop(daemon);
    let daemon = fixture.launch(&["serve"]).start();
    host.send("slow-graph 2");
    await_value(&daemon, "hopper_family_fragment_fill_ratio", 0.25);
    assert_eq!(host.send("fork 100"), 0);
    host.finish();
    await_state(&daemon, "probe", 0, "absent", "no workload");
}

#[test]
fn a_rare_kind_of_step_is_timed_too() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, "v2", None);
    host.send("graph 8");
    host.send("prefill-every 20");
    daemon.until(|scrape| scrape.all("hopper_rows_fragment_fill_ratio", &[]).len() == 2);
    host.finish();
}

#[test]
fn a_server_with_few_requests_has_fewer_timed_steps() {
    const PERIOD: Duration = Duration::from_secs(6);
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
    daemon.timed_step(KERNELS_PER_STEP);
    let mut timed_in_a_period = |host: &mut Host| {
        let request = || Request::Steps {
            millis: PERIOD.as_millis() as u64,
        };
        daemon.ask(request());
        for _ in 0..6 {
            sleep(PERIOD / 6);
            host.send("steps 3");
        }
        let Some(Message::Steps(report)) = daemon.ask(request()).pop() else {
            panic!("no report came");
        };
        let kinds = report.kinds.iter();
        kinds.map(|kind| kind.timed.len()).sum::<usize>()
    };
    let busy = timed_in_a_period(&mut host);
    host.send("run 0");
    // Each of the six pauses counts as 0.2 s of work, which earns one round at most beside the first.
    let quiet = timed_in_a_period(&mut host);
    assert!(busy >= 4 && (1..=3).contains(&quiet), "{busy} {quiet}");
    host.finish();
}

#[test]
fn an_updated_graph_runs_untouched() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
    daemon.timed_step(KERNELS_PER_STEP);
    host.send("update 3");
    let clones = host.send("count clone-launches");
    daemon.await_problem("updates its graphs");
    assert_eq!(
        (host.send("count clone-launches"), host.send("count graphs")),
        (clones, 1)
    );
    host.finish();
}

#[test]
fn a_step_that_cannot_be_timed_is_counted_and_the_host_notices_nothing() {
    for (first, fault, reason) in [
        ("allocating 8", "run 1", "cannot be cloned safely"),
        ("graph 8", "fill_memory", "GPU memory is free"),
        (
            "graph 8",
            "fail cuGraphInstantiateWithFlags",
            "could not be built",
        ),
        ("graph 8", "fail cuGraphUpload", "could not be built"),
        (
            "graph 8",
            "fail cuGraphAddKernelNode_v2",
            "could not be built",
        ),
        ("graph 8", "fail attributes", "restoring a kernel node"),
    ] {
        let fixture = one_gpu();
        let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", first);
        host.send(fault);
        daemon.await_problem(reason);
        assert_eq!(host.send("count clone-launches"), 0, "{fault}");
        host.finish();
    }
    for (fault, reason) in [
        ("cuModuleLoadData", "did not load"),
        ("cuGraphClone", "could not be cloned"),
        ("cuGraphDestroyNode", "could not be cloned"),
    ] {
        let fixture = one_gpu();
        let daemon = fixture.launch(&["serve"]).start();
        let mut host = start_host(&fixture, "v2", None);
        host.send(&format!("fail {fault}"));
        host.send("graph 8");
        await_state(&daemon, "probe", 0, "degraded", reason);
        let scrape =
            daemon.until(|scrape| on_gpu(scrape, "hopper_counted_steps_total", 0) > Some(0.0));
        assert!(
            !scrape.has("hopper_fragment_fill_ratio") && !scrape.has("hopper_kernel_gap_ratio")
        );
        host.finish();
    }
}

#[test]
fn a_clone_that_fails_in_its_launch_leaves_the_work_done_once() {
    for fault in ["clone-launch", "cuMemcpyDtoHAsync_v2"] {
        let fixture = one_gpu();
        let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
        daemon.timed_step(KERNELS_PER_STEP);
        host.send(&format!("fail {fault}"));
        daemon.report_when(|report| {
            report
                .kinds
                .iter()
                .any(|kind| kind.count > 10 && kind.timed.is_empty())
        });
        host.finish();
    }
}

#[test]
fn a_launch_in_another_stream_waits_for_the_clone() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
    daemon.timed_step(KERNELS_PER_STEP);
    assert_eq!(host.send("count event-waits"), 0);
    host.send("switch-after-clone 64");
    assert_eq!(host.send("count event-waits"), 1);
    host.finish();
}

#[test]
fn timing_goes_on_after_the_device_is_reset() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, "v2", None);
    host.send("graph 1");
    await_value(&daemon, "hopper_family_fragment_fill_ratio", 0.125);
    // The capture ends with its context, and must not keep the probe's thread out for good.
    host.send("run 0");
    host.send("begin");
    host.send("reset 4");
    host.send("run 1");
    await_value(&daemon, "hopper_family_fragment_fill_ratio", 0.5);
    host.finish();
}

#[test]
fn launches_that_are_no_model_are_timed_in_stretches_with_their_tensor_maps() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "tensor-maps 1");
    let report = std::thread::scope(|scope| {
        scope.spawn(|| host.send("tensor-maps 20000"));
        daemon.report_when(|report| report.kinds.iter().any(|kind| !kind.timed.is_empty()))
    });
    assert!(report.kinds.iter().all(|kind| !kind.forward_pass));
    let maps: Vec<_> = report
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.tensor_maps)
        .collect();
    assert_eq!(
        (maps.len(), &maps[0].dims[..], &maps[0].box_dims[..]),
        (1, &[4096, 9][..], &[128, 64][..])
    );
    host.finish();
}

#[test]
fn nothing_is_timed_or_logged_unless_a_daemon_asks() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
    eventually(|| (host.send("count steps") > 300).then_some(())).unwrap();
    assert_eq!(
        (host.send("count legacy-stamps"), host.send("logging")),
        (0, 0)
    );
    daemon.ask(Request::Steps { millis: 200 });
    assert_eq!(host.send("count graphs"), 3);
    // The request runs out, and the stamped clone is freed. The template stays.
    eventually(|| (host.send("count graphs") == 2 && host.send("logging") == 0).then_some(()))
        .unwrap();
    host.finish();
}

#[test]
fn a_thread_that_goes_idle_in_a_timed_step_does_not_keep_the_logger_on() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "eager 8");
    daemon.timed_step(KERNELS_PER_STEP);
    host.send("stop-while-logging");
    assert_ne!(host.send("logging"), 0);
    eventually(|| (host.send("logging") == 0).then_some(())).unwrap();
    host.send("run 1");
    assert_true_times(&daemon.timed_step(KERNELS_PER_STEP));
    host.finish();
}

#[test]
fn counters_by_role_get_a_window_on_the_hosts_clock() {
    let fixture = one_gpu();
    let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "graph 8");
    eventually(|| (host.send("count steps") > 50).then_some(())).unwrap();
    let asked = UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let [Message::Trace(window)] = &daemon.ask(Request::Trace { millis: 500 })[..] else {
        panic!("no window")
    };
    let answered = UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    assert!(
        asked <= window.start_ns && window.start_ns + window.duration_ns <= answered + 5_000_000
    );
    assert!(hopper_exporter::step::of_trace(window).totals.step_count() > 1);
    host.finish();
}

#[test]
fn counters_by_role_get_their_trace_and_range_counters_name_their_remedy() {
    let fixture = one_gpu();
    let file = fixture.folder.path().join("roles.gz");
    let launch = fixture.sampling(&["record", file.to_str().unwrap(), "--listen", "127.0.0.1:0"]);
    let recorder = launch.set("range.enabled", "true").start();
    let mut host = start_host(&fixture, "v2", None);
    host.send("graph 8");
    await_value(&recorder, "hopper_family_fragment_fill_ratio", 1.0);
    let has_trace = |event: &Event| matches!(event, Event::RoleCounters { window, .. } if !window.launches.is_empty());
    eventually(|| {
        samples(&file)
            .into_iter()
            .find(|sample| has_trace(&sample.event))
    })
    .unwrap();
    assert!(text(&recorder.control(&["range"])).contains("run --cupti"));
    host.finish();
}

#[test]
fn it_lives_beside_another_hook_and_counts_each_launch_once() {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start_host(&fixture, "dlsym", Some("libother.so"));
    host.send("tensor-maps 1");
    await_value(&daemon, "hopper_counted_steps_total", 0.0);
    host.send("threads 201");
    await_value(&daemon, "hopper_counted_steps_total", 600.0);
    // The probe lies beneath the other hook, which sees the host's launches and no clone.
    assert_eq!(host.send("other-hook"), 201 * 6);
    host.finish();
}

#[test]
fn it_does_nothing_in_a_process_that_never_uses_cuda() {
    let fixture = one_gpu();
    let listener = UnixListener::bind(fixture.socket()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let output = fixture
        .run(&[])
        .arg(BUILT.join("no-cuda"))
        .env("LD_PRELOAD", BUILT.join("libnext.so"))
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), text(&output)),
        (Some(0), String::new())
    );
    assert!(listener.accept().is_err());
}

#[test]
fn a_timed_step_has_its_sequences_and_its_experts_blocks() {
    for order in ["graph 4", "piecewise 4", "eager 4"] {
        for on_device in [true, false] {
            let fixture = one_gpu();
            let (mut daemon, mut host) = FakeDaemon::start(&fixture, "v2", "tensor-maps 1");
            host.send(if on_device {
                "counts on-device"
            } else {
                "counts elsewhere"
            });
            host.send(order);
            let is_timed = |kind: &StepKind| kind.requests.is_some() && !kind.timed.is_empty();
            let report = daemon.report_when(|report| report.kinds.iter().any(is_timed));
            let kind = report.kinds.iter().find(|kind| is_timed(kind)).unwrap();
            assert_eq!(kind.requests, Some(3 * kind.count), "{order}");
            assert_eq!(kind.long_queries, Some(false), "{order}");
            // The host's time to launch a step comes from the untouched ones alone.
            assert!(
                kind.launch_steps <= kind.count - kind.timed.len() as u64,
                "{order}"
            );
            assert_eq!(kind.launch_ns > 0, kind.launch_steps > 0, "{order}");
            assert_eq!(kind.attention_in_graph, Some(order == "graph 4"));
            let detail = &kind.details[0];
            host.finish();
            // The stand-in driver ends the host if an address that it does not know is read.
            if !on_device {
                assert_eq!(*detail, StepDetail::default(), "{order}");
                continue;
            }
            let batch = AttentionBatch {
                tile: [64, 128],
                heads: 8,
                group: 4,
                sequences: vec![[1, 100], [1, 200], [1, 300]],
            };
            assert_eq!(detail.batches, [batch], "{order}");
            assert_eq!(detail.experts.len(), 4, "{order}");
            for call in &detail.experts {
                let expected = ExpertCall {
                    launch: call.launch,
                    features: 1536,
                    depth: 4096,
                    tile: [16, 64],
                    routed_rows: 8,
                    blocks: 5,
                    local_blocks: 4,
                    experts: 3,
                };
                assert_eq!(*call, expected, "{order}");
                // Neither this kernel nor the next is charged with the counting.
                let pair = kind.timed[0][call.launch as usize..][..2].iter();
                let pair =
                    pair.map(|&launch| (report.kernels[launch.kernel as usize].clone(), launch));
                assert_true_times(&pair.collect::<Vec<_>>());
            }
        }
    }
}
