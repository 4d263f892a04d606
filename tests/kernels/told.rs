//! What follows from the shapes and the steps that an engine tells.

use hopper_exporter::kernel::{Family, Role};
use hopper_exporter::step::{TraceViews, of_steps};
use hopper_exporter::view::View;
use hopper_protocol::{ExpertCall, Kernel, StepReport};
use serde_json::{Value, json};

use crate::window::{H200, Trace, assert_near, kernel, nvjet};

fn linear(name: &str, features: u32, depth: u32) -> Value {
    json!({"name": name, "layers": 2, "features": features, "depth": depth, "math_bits": 16})
}

/// Eight requests decode with 1,000 tokens of context each, in a window of 128.
fn work() -> Value {
    let decode = json!({"keys": 8000, "pairs": 8000, "window_keys": 1024, "window_pairs": 1024});
    json!({"requests": 8, "decode_tokens": 8, "decode": decode, "prompt": {}})
}

fn one_step(trace: &Trace, mut engine: Value, work: Value, experts: &[ExpertCall]) -> TraceViews {
    let window = trace.window();
    (engine["name"], engine["version"]) = ("test".into(), "1".into());
    let report = json!({
        "uuid": "", "limits": H200, "end_ns": 0, "kernels": window.kernels, "engine": engine, "served": {},
        "kinds": [{
            "count": 1, "launches": window.launches.len(), "forward_pass": true, "work": work,
            "timed": [window.launches], "details": [{"step": {"number": 0, "work": work}, "experts": experts}],
        }],
    });
    of_steps(&serde_json::from_value::<StepReport>(report).unwrap())
}

fn needed(engine: Value, work: Value) -> Option<f64> {
    one_step(&Trace::default(), engine, work, &[])
        .tensor_work
        .needed
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

#[test]
fn each_matrix_needs_its_own_rows_at_its_own_rate() {
    let of_row = 2.0 * 2.0 * 100.0 * 10.0;
    let work = json!({"requests": 3, "prompt_tokens": 50, "decode_tokens": 8, "drafts": 6});
    let experts = json!({"experts": {"total": 64, "local": 16, "chosen": 8}});
    for (more, rows) in [
        (json!({}), Some(58.0)),
        (json!({"math_bits": 8}), Some(29.0)),
        (json!({"math_bits": null, "weight_bits": 4}), Some(58.0)),
        (json!({"math_bits": null}), None),
        (json!({"name": "lm_head"}), Some(9.0)),
        (json!({"draft": true}), Some(62.0)),
        (json!({"draft": true, "name": "lm_head"}), Some(6.0)),
        (experts.clone(), Some(116.0)),
    ] {
        let engine = json!({"linears": [with(linear("proj", 100, 10), more.clone())]});
        assert_eq!(
            needed(engine, work.clone()),
            rows.map(|rows| rows * of_row),
            "{more}"
        );
    }
    let shared = json!({"linears": [with(linear("w2", 100, 10), experts)], "parallel": {"data": 4, "expert": 4}});
    assert_eq!(needed(shared, work), None);
}

fn attention() -> Value {
    json!({"layers": 2, "heads": 32, "kv_heads": 8, "key_size": 128, "value_size": 128})
}

#[test]
fn attention_needs_the_pairs_that_its_mask_allows() {
    let of_layers = |layers: &[Value], work| {
        needed(
            json!({"linears": [with(linear("router", 1, 1), json!({"math_bits": 32}))], "attention": layers}),
            work,
        )
    };
    let window = |size: u32| with(attention(), json!({"window": size}));
    let latent = with(attention(), json!({"latent": [576, 512]}));
    let of_pair = 2.0 * 2.0 * 32.0;
    assert_eq!(
        of_layers(&[attention()], work()),
        Some(8000.0 * of_pair * 256.0)
    );
    assert_eq!(
        of_layers(&[window(128)], work()),
        Some(1024.0 * of_pair * 256.0)
    );
    assert_eq!(
        of_layers(&[latent], work()),
        Some(8000.0 * of_pair * 1088.0)
    );
    assert_eq!(of_layers(&[window(128), window(256)], work()), None);
    assert_eq!(
        of_layers(&[attention()], json!({"requests": 8, "decode_tokens": 8})),
        None
    );
}

fn layers(attention: &Kernel, mlp: &[Kernel]) -> Trace {
    let mut trace = Trace::default();
    for _ in 0..3 {
        let kernels = [
            nvjet(8, 6144, 4096),
            attention.clone(),
            nvjet(8, 4096, 4096),
        ];
        for kernel in kernels.iter().chain(mlp) {
            trace.add(kernel.clone(), Role::Other);
        }
    }
    trace
}

fn dense() -> [Kernel; 2] {
    [nvjet(8, 28_672, 4096), nvjet(8, 4096, 14_336)]
}

#[test]
fn tritons_attention_has_a_fill_only_with_the_grid_of_its_tile() {
    let views = |blocks, engine| {
        let grid = [blocks, 8, 1];
        let trace = layers(
            &Kernel {
                grid,
                ..kernel("triton_attention", 0)
            },
            &dense(),
        );
        one_step(&trace, engine, work(), &[]).totals
    };
    let fill = |blocks, engine| {
        views(blocks, engine).by_role[&Role::Attention]
            .views
            .get(View::FragmentFill)
    };
    let told = json!({"attention": [attention()]});
    // Four query heads lie in 16 rows, and half of each request's last tile of 32 keys is empty.
    assert_near(fill(10, told.clone()), 0.25 * 1000.0 / 1016.0);
    assert_near(fill(10, json!({})), 0.25);
    assert_eq!(fill(9, told.clone()), None);
    // The engine still tells the work, for MFU and MBU.
    let unknown = views(9, told).all;
    assert_near(unknown.operations_known(), 0.8);
    assert_near(unknown.work_known(), 1.0);
}

#[test]
fn tritons_attention_with_split_keys_has_a_fill_only_with_the_shared_memory_of_its_tile() {
    let fill = |shared_bytes| {
        let split = Kernel {
            grid: [10, 8, 16],
            block: [128, 1, 1],
            shared_bytes,
            ..kernel("triton_attention", 0)
        };
        let totals = one_step(&layers(&split, &dense()), json!({}), work(), &[]).totals;
        totals.by_role[&Role::Attention]
            .views
            .get(View::FragmentFill)
    };
    assert_near(fill(12_928), 0.25 / 1.5);
    // These hold 32 keys, in 16 bits and in 8.
    assert_eq!([fill(21_760), fill(10_880)], [None, None]);
}

#[test]
fn matmul_ogs_has_the_fill_of_the_blocks_that_ran() {
    let trace = layers(&kernel("fa3", 132), &[kernel("matmul_ogs", 80)]);
    let call = |launch| ExpertCall {
        launch,
        features: 1024,
        depth: 512,
        tile: [1, 256],
        blocks: 20,
        experts: 20,
        ..ExpertCall::default()
    };
    let fill = |local: u32| {
        let experts = json!({"experts": {"total": 32, "local": local, "chosen": 4}});
        let engine = json!({"linears": [with(linear("experts.w13", 1024, 512), experts)]});
        let totals = one_step(&trace, engine, work(), &[3, 7, 11].map(call)).totals;
        totals.by_family[&Family::TritonMoe]
            .views
            .get(View::FragmentFill)
    };
    assert_near(fill(32), 8.0 * 4.0 / (20.0 * 16.0));
    assert_eq!(fill(16), None);
}

#[test]
fn layers_of_one_part_get_their_roles_from_the_shapes() {
    let weights = [
        ("mixer.in_proj", 18_560, 4096, Role::Qkv),
        ("mixer.out_proj", 4096, 8192, Role::OProj),
        ("mixer.up_proj", 21_504, 4096, Role::GateUp),
        ("mixer.down_proj", 4096, 21_504, Role::Down),
    ];
    let mut trace = Trace::default();
    for index in [0, 1, 0, 1, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3] {
        let (_, features, depth, role) = weights[index];
        trace.add(nvjet(8, features.into(), depth.into()), role);
        if index == 0 {
            trace.add(kernel("delta_rule", 1), Role::Attention);
        }
    }
    let linears = weights.map(|(name, features, depth, _)| linear(name, features, depth));
    let kernels = one_step(&trace, json!({"linears": linears}), work(), &[]).kernels;
    assert_eq!(kernels.len(), 5);
    for (_, features, depth, role) in weights {
        let shape = (Some(features.into()), Some(depth.into()));
        let own = kernels
            .iter()
            .find(|one| (one.views.features, one.views.depth) == shape);
        assert_eq!(own.unwrap().role, role);
    }
}

#[test]
fn a_kernel_that_is_not_known_never_improves_the_fill_or_the_known_shares() {
    let views = |last: Kernel, copies| {
        let mut trace = Trace::default();
        for kernel in vec![nvjet(8, 6144, 4096); 20 - copies]
            .into_iter()
            .chain(vec![last; copies])
        {
            trace.add(kernel, Role::Other);
        }
        trace.views().totals.all.views
    };
    let worst = nvjet(1, 6144, 4096);
    let unknown = Kernel {
        name: "new_kernel".into(),
        gemm: None,
        ..worst.clone()
    };
    assert_near(views(worst, 1).get(View::FragmentFill), 0.95 + 0.05 / 8.0);
    assert_near(views(unknown.clone(), 1).get(View::FragmentFill), 0.95);
    assert_near(views(unknown.clone(), 1).get(View::FragmentFillKnown), 0.95);
    assert_eq!(views(unknown.clone(), 11).mean(View::FragmentFill), None);
    // With no shared memory, it cannot feed the tensor cores.
    let scalar = Kernel {
        shared_bytes: 0,
        ..unknown
    };
    assert_near(views(scalar, 3).get(View::FragmentFill), 1.0);
}
