//! The real adapters and the real probe, delivered by `run` to stand-ins for vLLM and SGLang.

use std::collections::BTreeSet;
use std::process::Command;

use harness::{Daemon, Host, Scrape};
use hopper_exporter::sample::Event;

use crate::engine::BUILT;
use crate::fixture::{Fixture, counted_steps, in_repository, on_gpu, one_gpu, samples, text};

/// Gives Python one of the stand-in engines to run.
pub fn add_script(command: &mut Command, name: &str) {
    command
        .arg(in_repository("tests/support/standin/engines").join(name))
        .env("LD_LIBRARY_PATH", &*BUILT)
        .env("PYTHONDONTWRITEBYTECODE", "1");
}

fn engine_command(mut command: Command, arguments: &str) -> Command {
    add_script(&mut command, "engine.py");
    command.args(arguments.split(' '));
    command
}

fn command(fixture: &Fixture, arguments: &str) -> Command {
    let mut command = fixture.run(&[]);
    command.arg("python3");
    engine_command(command, arguments)
}

/// Returns once the engine's probe reports, so that all of its steps are counted.
pub fn start(fixture: &Fixture, daemon: &Daemon, command: Command) -> Host {
    let engines = || {
        daemon.report()["gpus"][0]["engines"]
            .as_array()
            .map_or(0, Vec::len)
    };
    let before = engines();
    let mut host = fixture.start_host(command);
    host.send("count steps");
    daemon.until(|_| engines() > before);
    host
}

fn serve(arguments: &str) -> (Fixture, Daemon, Host) {
    let fixture = one_gpu();
    let daemon = fixture.launch(&["serve"]).start();
    let mut host = start(&fixture, &daemon, command(&fixture, arguments));
    host.send("serve 600");
    (fixture, daemon, host)
}

fn of_phase(scrape: &Scrape, name: &str, phase: &str) -> Option<f64> {
    scrape.value(name, &[("phase", phase)])
}

/// Waits for the engine's own counts, and returns the scrape that has them.
#[track_caller]
fn await_counts(daemon: &Daemon, host: &mut Host) -> Scrape {
    let own = [
        ("hopper_counted_steps_total", "steps"),
        ("hopper_prompt_tokens_total", "prompt"),
        ("hopper_generated_tokens_total", "generated"),
    ]
    .map(|(name, key)| (name, Some(host.send(&format!("count {key}")) as f64)));
    daemon.until(|scrape| {
        own.iter()
            .all(|&(name, count)| on_gpu(scrape, name, 0) == count)
    })
}

#[test]
fn steps_tokens_and_rows_are_the_engines_own() {
    for arguments in [
        "vllm",
        "sglang",
        "sglang ranks_in_scheduler=1",
        "vllm embeds=1",
        "vllm micro_batches=2",
    ] {
        let (_fixture, daemon, mut host) = serve(arguments);
        let scrape = await_counts(&daemon, &mut host);
        let rows = |name| ["decode", "prefill"].map(|phase| of_phase(&scrape, name, phase));
        let real_rows: f64 = rows("hopper_phase_real_rows_total").iter().flatten().sum();
        assert_eq!(
            real_rows.round(),
            host.send("count rows") as f64,
            "{arguments}"
        );
        let engine = [
            ("engine", arguments.split(' ').next().unwrap()),
            ("version", "9.9"),
        ];
        assert_eq!(scrape.value("hopper_engine_info", &engine), Some(1.0));
        assert_eq!(on_gpu(&scrape, "hopper_draft_tokens_total", 0), None);
        // Three requests decode in the graph of four rows, after twelve steps of which eight hold a chunk.
        let launched = (!arguments.contains("embeds")).then_some(4.0 * 592.0);
        assert_eq!(rows("hopper_phase_rows_total")[0], launched, "{arguments}");
        host.finish();
    }
}

#[test]
fn a_draft_models_passes_are_part_of_the_step_that_has_its_drafts() {
    let (_fixture, daemon, mut host) = serve("vllm drafts=3 draft_passes=3");
    let scrape = await_counts(&daemon, &mut host);
    for (name, key) in [
        ("hopper_draft_tokens_total", "count drafts"),
        ("hopper_accepted_draft_tokens_total", "count accepted"),
    ] {
        assert_eq!(on_gpu(&scrape, name, 0), Some(host.send(key) as f64));
    }
    // Four steps with a chunk have a request that decodes beside it.
    let keys = of_phase(&scrape, "hopper_context_tokens_total", "decode").unwrap();
    assert!((0.99..1.0).contains(&(keys / host.send("count decode_keys") as f64)));
    let decode = &daemon.report()["gpus"][0]["trace_totals"]["by_phase"]["decode"];
    let mean = |key: &str| decode[key]["numerator"].as_f64().unwrap() / 592.0;
    assert_eq!(
        ["requests", "real_rows", "rows"].map(|key| mean(key).round()),
        [3.0, 12.0, 16.0]
    );
    host.finish();
}

#[test]
fn sglangs_attention_groups_each_count_their_own_tokens() {
    let (_fixture, daemon, mut host) = serve("sglang tensor=2 attention_groups=2 rank=1");
    let scrape = await_counts(&daemon, &mut host);
    let place = [("rank", "1"), ("ranks", "2")];
    assert_eq!(scrape.value("hopper_engine_info", &place), Some(1.0));
    host.finish();
}

#[test]
fn dummy_steps_and_an_empty_queue_are_waiting() {
    let (_fixture, daemon, mut host) = serve("vllm");
    let waited = |scrape: &Scrape| on_gpu(scrape, "hopper_waiting_seconds_total", 0).unwrap();
    let before = waited(&await_counts(&daemon, &mut host));
    host.send("dummy 500");
    daemon.until(|scrape| waited(scrape) > before + 1.5);
    await_counts(&daemon, &mut host);
    host.finish();
}

#[test]
fn an_engine_in_its_callers_process_waits_after_its_last_request() {
    let (_fixture, daemon, mut host) = serve("vllm in_process=1");
    let waited = |scrape: &Scrape| on_gpu(scrape, "hopper_waiting_seconds_total", 0).unwrap();
    let before = waited(&await_counts(&daemon, &mut host));
    daemon.until(|scrape| waited(scrape) > before + 0.5);
    host.finish();
}

#[test]
fn ranks_count_once_and_time_the_same_steps() {
    for split in ["tensor=2", "pipeline=2"] {
        let fixture = one_gpu();
        let path = fixture.folder.path().join("ranks.jsonl");
        let mut daemon = fixture
            .launch(&["record", path.to_str().unwrap(), "--listen=127.0.0.1:0"])
            .start();
        let mut ranks = [0, 1].map(|rank| {
            let arguments = format!("vllm {split} rank={rank}");
            start(&fixture, &daemon, command(&fixture, &arguments))
        });
        std::thread::scope(|scope| {
            for rank in &mut ranks {
                scope.spawn(|| rank.send("serve 2000"));
            }
        });
        await_counts(&daemon, &mut ranks[1]);
        daemon.stop();
        let mut timed = [BTreeSet::new(), BTreeSet::new()];
        for sample in samples(&path) {
            if let Event::Steps { report, .. } = sample.event {
                let details = report.kinds.iter().flat_map(|kind| &kind.details);
                let numbers = details.filter_map(|detail| Some(detail.step?.number));
                timed[report.engine.unwrap().rank as usize].extend(numbers);
            }
        }
        // A rank that chose by its own clock would share one step in some dozens.
        let shared = timed[0].intersection(&timed[1]).count();
        let fewer = timed[0].len().min(timed[1].len());
        assert!(shared >= 3 && 2 * shared > fewer, "{timed:?}");
    }
}

#[test]
fn an_adapter_that_does_not_understand_its_engine_leaves_it_serving() {
    for (arguments, reason) in [
        (
            "vllm new_signature=1",
            "in execute_model: 'str' object has no",
        ),
        ("vllm lacks_attribute=1", "num_scheduled_tokens"),
        ("vllm lacks_method=1", "no attribute 'sleep'"),
        ("sglang new_mode=1", "steps of the mode LATER"),
    ] {
        let (_fixture, daemon, mut host) = serve(arguments);
        assert_eq!(host.send("count steps"), 600);
        daemon.until(|_| daemon.report()["gpus"][0]["engines"][0]["declined"].is_string());
        let engine = daemon.report()["gpus"][0]["engines"][0].clone();
        assert!(
            engine["declined"].as_str().unwrap().contains(reason),
            "{engine}"
        );
        assert_eq!(engine["steps_from"], "launches");
        // The launches still show the steps, and the kernel views stay. The last step stays open.
        let before = counted_steps(&daemon.scrape());
        host.send("serve 600");
        daemon.until(|scrape| {
            counted_steps(scrape) >= before + 599.0
                && on_gpu(scrape, "hopper_gemm_seconds_total", 0) > Some(0.0)
        });
        host.finish();
    }
}

#[test]
fn the_engines_own_exception_passes_through() {
    let (_fixture, _daemon, mut host) = serve("vllm raises=1");
    assert_eq!(host.send("count errors"), 1);
    host.finish();
}

#[test]
fn with_no_probe_the_adapters_do_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let install = harness::command()
        .arg("install-probe")
        .arg(folder.path())
        .output();
    assert!(install.unwrap().status.success());
    for engine in ["vllm", "sglang"] {
        let mut command = engine_command(Command::new("python3"), engine);
        command.env("PYTHONPATH", folder.path().join("python"));
        let mut host = Host::start(command);
        host.send("serve 20");
        assert_eq!(host.send("count steps"), 20);
        host.finish();
    }
}

#[test]
fn every_file_of_the_adapters_is_installed() {
    let folder = tempfile::tempdir().unwrap();
    let install = harness::command()
        .arg("install-probe")
        .arg(folder.path())
        .output();
    assert!(install.unwrap().status.success());
    let mut diff = Command::new("diff");
    diff.args(["-r", "-x", "__pycache__"])
        .arg(in_repository("crates/probe/python"));
    assert_eq!(
        text(&diff.arg(folder.path().join("python")).output().unwrap()),
        ""
    );
}

#[test]
fn the_users_path_and_plugin_lists_keep_their_entries() {
    let fixture = one_gpu();
    let adapters = fixture.folder.path().join("hopper-exporter/python");
    let adapters = adapters.display();
    for (name, own, expected) in [
        ("PYTHONPATH", "/own", format!("/own:{adapters}")),
        ("PYTHONPATH", "", adapters.to_string()),
        ("VLLM_PLUGINS", "a,b", "a,b,hopper".into()),
        ("VLLM_PLUGINS", "hopper,a", "hopper,a".into()),
        ("VLLM_PLUGINS", "", "hopper".into()),
        ("SGLANG_PLUGINS", "a", "a,hopper".into()),
        ("SGLANG_PLUGINS", "", String::new()),
    ] {
        let output = fixture
            .run(&[])
            .args(["printenv", name])
            .env(name, own)
            .output();
        assert_eq!(text(&output.unwrap()).trim_end(), expected);
    }
}

#[test]
fn with_no_adapter_steps_are_counted_and_tokens_are_absent() {
    for order in ["stage 201", "sparse 201"] {
        let fixture = one_gpu();
        let daemon = fixture.launch(&["serve"]).start();
        let mut host = start(&fixture, &daemon, command(&fixture, "other"));
        host.send(order);
        // The last step stays open, and the first closes the pass that warmed the model up.
        daemon.until(|scrape| on_gpu(scrape, "hopper_counted_steps_total", 0) == Some(201.0));
        let scrape = daemon.scrape();
        for name in [
            "generated_tokens_total",
            "waiting_seconds_total",
            "engine_info",
        ] {
            assert_eq!(on_gpu(&scrape, &format!("hopper_{name}"), 0), None);
        }
        host.finish();
    }
}
