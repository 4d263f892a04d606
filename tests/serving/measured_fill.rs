//! The measured fill and its check, on real recordings and on edits of them.

use hopper_exporter::kernel::{Phase, Role};
use hopper_exporter::recording::Reader;
use hopper_exporter::sample::{Event, Field, Sample, Source};
use hopper_exporter::snapshot::Device;
use hopper_exporter::store::Store;
use hopper_exporter::view::View;

use crate::{assert_near, data};

const DECODE: &str = "engines/sglang-llama-decode-9";

/// Returns the GPU after each report. Other servers waited idly on the card, so the readings keep one process.
fn play(name: &str, edit: impl Fn(&mut Sample)) -> Vec<Device> {
    let reader = Reader::open(&data(&format!("{name}.jsonl.gz"))).unwrap();
    let mut store = Store::new(reader.periods(), true);
    let mut seen = Vec::new();
    for mut sample in reader.map(Result::unwrap) {
        if let Event::Reading(reading) = &mut sample.event {
            reading.pids.iter_mut().for_each(|pids| pids.truncate(1));
        }
        edit(&mut sample);
        store.apply(&sample);
        if matches!(sample.event, Event::Steps { .. }) {
            seen.push(store.snapshot(sample.at).gpus.remove(0));
        }
    }
    seen
}

fn last(name: &str, edit: impl Fn(&mut Sample)) -> Device {
    play(name, edit).pop().unwrap()
}

fn rename(sample: &mut Sample, from: &str, to: &str) {
    if let Event::Steps { report, .. } = &mut sample.event {
        for kernel in report
            .kernels
            .iter_mut()
            .filter(|kernel| kernel.name.contains(from))
        {
            kernel.name = kernel.name.replace(from, to);
            kernel.gemm.iter_mut().for_each(|call| call.tile = None);
        }
    }
}

#[test]
fn without_an_adapter_the_launches_tell_the_need() {
    // Nine rows fill 9/16 of the GEMMs' tiles, and attention's are nearly empty.
    let device = last(DECODE, |_| {});
    assert_near(device.view(View::MeasuredFill), 0.46, 0.02);
    assert_near(device.view_totals.get(View::MeasuredFill), 0.46, 0.02);
}

#[test]
fn it_is_absent_beside_a_process_without_the_probe_and_says_why() {
    let with = |pids: &'static [u32], own| {
        last(DECODE, move |sample| match &mut sample.event {
            Event::Reading(reading) => reading.pids = Some(pids.into()),
            Event::Steps { from, .. } => from.pid = own,
            _ => {}
        })
    };
    for own in [Some(7), Some(70), None] {
        assert!(with(&[7], own).view(View::MeasuredFill).is_some());
        for others in [&[7, 8][..], &[]] {
            let shared = with(others, own);
            assert_eq!(shared.view_totals.mean(View::MeasuredFill), None);
            assert!(
                shared
                    .no_measured_fill
                    .unwrap()
                    .contains("without the probe")
            );
            assert!(shared.views.contains_key(&View::FragmentFill));
        }
    }
}

#[test]
fn it_is_absent_where_the_need_or_the_cycles_are_not_known() {
    let unknown_kernel = last(DECODE, |sample| rename(sample, "nvjet_", "new_"));
    let no_activity = last(DECODE, |sample| {
        if let Event::Reading(reading) = &mut sample.event {
            reading.values.remove(&Field::TensorActive);
        }
    });
    let no_steps = last(DECODE, |sample| {
        if let Event::Steps { report, .. } = &mut sample.event {
            report.kinds.clear();
        }
    });
    for device in [unknown_kernel, no_activity, no_steps] {
        assert_eq!(device.view(View::MeasuredFill), None);
        assert!(device.no_measured_fill.is_some() && device.fill_in_doubt.is_empty());
    }
}

#[test]
fn a_wrong_tile_withholds_the_computed_fill_and_names_its_kernel() {
    let right = last(DECODE, |_| {});
    let device = last(DECODE, |sample| rename(sample, "x16_64x", "x32_64x"));
    assert_eq!(device.view(View::FragmentFill), None);
    assert!((device.phases.values()).all(|phase| !phase.views.contains_key(&View::TokenFill)));
    assert_eq!(
        device.view(View::MeasuredFill),
        right.view(View::MeasuredFill)
    );
    let (reason, _) = device.sources[&Source::Probe].problem().unwrap();
    assert!(reason.contains("128x32_64x"), "{reason}");
}

#[test]
fn more_cycles_than_the_tiles_explain_raise_the_doubt_after_three_reports() {
    let devices = play(DECODE, |sample| {
        if let Event::Reading(reading) = &mut sample.event {
            (reading.values.entry(Field::TensorActive)).and_modify(|active| *active *= 2.0);
        }
    });
    let doubts = |device: &Device| !device.fill_in_doubt.is_empty();
    assert!(!devices[..3].iter().any(doubts) && devices.last().is_some_and(doubts));
}

#[test]
fn no_right_recording_is_ever_doubted() {
    let mut played = 0;
    for folder in ["engines/", "vllm/", "vllm/changes/", "vllm/restarts/"] {
        for entry in std::fs::read_dir(data(folder)).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            // Other processes were busy on the card while single steps were recorded.
            let Some(name) = file
                .strip_suffix(".jsonl.gz")
                .filter(|name| !name.ends_with("-steps"))
            else {
                continue;
            };
            for device in play(&format!("{folder}{name}"), |_| {}) {
                assert_eq!(device.fill_in_doubt, [""; 0], "{name}");
            }
            played += 1;
        }
    }
    assert!(played > 30);
}

#[test]
fn other_cards_have_mfu_and_mbu_without_a_tile_and_no_measured_fill() {
    let decode = |device: &Device| device.phases.values().next().unwrap().clone();
    let hopper = decode(&last(DECODE, |_| {}));
    let blackwell = last(DECODE, |sample| match &mut sample.event {
        Event::Inventory { gpus } => {
            gpus[0].name = Some("NVIDIA B200".into());
            gpus[0].memory_bytes_per_second = Some(9_600_000_000_000);
        }
        Event::Steps { report, .. } => report.limits.compute_capability = [10, 0],
        _ => {}
    });
    assert_eq!(blackwell.view(View::FragmentFill), None);
    assert_eq!(blackwell.view(View::MeasuredFill), None);
    assert_near(
        decode(&blackwell).mfu,
        hopper.mfu.unwrap() * 989.4 / 2250.0,
        1e-9,
    );
    assert_near(decode(&blackwell).mbu, hopper.mbu.unwrap() / 2.0, 1e-9);
}

#[test]
fn latent_attention_has_the_same_fill_with_the_newer_template_and_other_is_small() {
    let device = crate::gpu(&data("engines/vllm36-deepseek-mla-chat-48.jsonl.gz"));
    let decode = &device.phases[&Phase::Decode];
    let mut kernels = device.top_kernels.iter().map(|kernel| &kernel.views);
    let latent = kernels.find(|kernel| kernel.name.contains("FlashAttnFwdSm90"));
    assert_near(latent.unwrap().fragment_fill, 0.242, 0.005);
    assert!(decode.roles[&Role::Other].share < 0.05 && decode.roles[&Role::Sampling].share > 0.5);
}

/// The fills are the needed operations over the issued ones of the timed launches, with `mma.sync` at 1.5.
#[test]
fn with_an_adapter_it_agrees_with_the_launches_and_needs_no_kernels_name() {
    for (model, fill, within) in [
        ("llama", 0.495, 0.01),
        ("qwen-moe", 0.071, 0.01),
        ("gpt-oss", 0.474, 0.06),
    ] {
        let name = format!("adapters/vllm-{model}-decode-9");
        let device = last(&name, |_| {});
        assert_near(device.view(View::MeasuredFill), fill, within);
        assert_near(device.view(View::TensorFillKnown), 1.0, 1e-3);
        let renamed = last(&name, |sample| rename(sample, "nvjet_", "new_"));
        assert_eq!(
            renamed.view(View::MeasuredFill),
            device.view(View::MeasuredFill)
        );
    }
}

/// The fills are from Nsight Compute's active cycles, as `validation.engine.fill` takes them.
#[test]
fn on_a_mostly_idle_h200_it_agrees_with_nsight_compute() {
    for (scene, fill) in [
        ("flash", 0.482),
        ("triton", 0.521),
        ("moe", 0.162),
        ("gpt-oss", 0.507),
    ] {
        let device = last(&format!("adapters/vllm-eager-{scene}"), |_| {});
        assert_near(device.view(View::MeasuredFill), fill, 0.02);
    }
}

/// The fills are the useful operations over those that Nsight Compute counted in the same runs.
#[test]
fn tritons_attention_and_matmul_ogs_have_the_counted_fill() {
    for (scene, name, fill) in [
        ("triton", "kernel_unified_attention", 0.164),
        ("gpt-oss", "x1_swiglu", 0.538),
    ] {
        let device = last(&format!("adapters/vllm-eager-{scene}"), |_| {});
        let mut kernels = device.top_kernels.iter().map(|kernel| &kernel.views);
        let kernel = kernels.find(|kernel| kernel.name.contains(name)).unwrap();
        assert_near(kernel.fragment_fill, fill, 0.002);
    }
}

#[test]
fn work_that_no_report_has_raises_no_doubt() {
    let devices = play(DECODE, |sample| {
        if let Event::Steps { report, .. } = &mut sample.event {
            for kind in &mut report.kinds {
                (kind.count, kind.launches) = (kind.count / 4, kind.launches / 4);
            }
        }
    });
    assert!(devices.iter().all(|device| device.fill_in_doubt.is_empty()));
}

#[test]
fn bare_gemms_of_nine_rows_measure_their_known_fill() {
    let device = last("kernels/h100-gemms-9", |_| {});
    assert_near(device.view(View::MeasuredFill), 9.0 / 16.0, 0.01);
}
