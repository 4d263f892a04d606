use hopper_exporter::kernel::Role::{self, *};
use hopper_exporter::kernel::RowClass;
use hopper_exporter::view::View;
use hopper_protocol::{GemmCall, Kernel};

use crate::window::{Trace, assert_near, call, kernel, nvjet};

const LAYERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Graphs {
    None,
    Whole,
    Piecewise,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mlp {
    Dense,
    FusedExperts,
    ExpertLoop,
}

#[derive(Clone, Copy, Debug)]
struct Model {
    hidden: u64,
    queries: u64,
    keys: u64,
    inner: u64,
    vocabulary: Option<u64>,
    fused: bool,
    mlp: Mlp,
    graphs: Graphs,
    parallel: bool,
    matmul_attention: bool,
    /// This is the kernel of the projections, where it is not cuBLAS's.
    quantized: Option<&'static str>,
}

const LLAMA: Model = Model {
    hidden: 4096,
    queries: 4096,
    keys: 1024,
    inner: 14_336,
    vocabulary: Some(128_256),
    fused: true,
    mlp: Mlp::Dense,
    graphs: Graphs::None,
    parallel: false,
    matmul_attention: false,
    quantized: None,
};

const MODELS: [Model; 13] = [
    LLAMA,
    Model {
        vocabulary: None,
        graphs: Graphs::Whole,
        ..LLAMA
    },
    Model {
        graphs: Graphs::Piecewise,
        ..LLAMA
    },
    Model {
        fused: false,
        ..LLAMA
    },
    // Every attention projection has the same shape.
    Model {
        fused: false,
        keys: 4096,
        graphs: Graphs::Whole,
        ..LLAMA
    },
    // This is Qwen3-0.6B, whose queries are wider than the model, and its keys as wide.
    Model {
        fused: false,
        hidden: 1024,
        queries: 2048,
        keys: 1024,
        inner: 3072,
        ..LLAMA
    },
    Model {
        fused: false,
        matmul_attention: true,
        ..LLAMA
    },
    // This is one of eight ranks of Llama-70B.
    Model {
        parallel: true,
        hidden: 8192,
        queries: 1024,
        keys: 128,
        inner: 3584,
        vocabulary: Some(16_032),
        ..LLAMA
    },
    // gate_up is as wide as the model.
    Model {
        parallel: true,
        queries: 512,
        keys: 128,
        inner: 2048,
        ..LLAMA
    },
    Model {
        mlp: Mlp::FusedExperts,
        ..LLAMA
    },
    Model {
        mlp: Mlp::ExpertLoop,
        fused: false,
        inner: 768,
        ..LLAMA
    },
    Model {
        quantized: Some("machete"),
        graphs: Graphs::Whole,
        ..LLAMA
    },
    Model {
        quantized: Some("marlin_16"),
        mlp: Mlp::FusedExperts,
        graphs: Graphs::Piecewise,
        ..LLAMA
    },
];

impl Model {
    fn run(&self, steps: &[u64]) -> Trace {
        let mut trace = Trace::default();
        let mut graphs = 1..;
        for &rows in steps {
            // This GEMM computes the rotary angles.
            trace.add(
                Kernel {
                    gemm: Some(call(rows, 64, 1)),
                    ..kernel("gemv", 1)
                },
                Other,
            );
            trace.graph = if self.graphs == Graphs::None {
                0
            } else {
                graphs.next().unwrap()
            };
            for _ in 0..LAYERS {
                self.attention(&mut trace, rows);
                if self.graphs == Graphs::Piecewise {
                    trace.graph = graphs.next().unwrap();
                }
                self.linear(&mut trace, [rows, self.hidden, self.queries], OProj);
                self.mlp(&mut trace, rows);
            }
            trace.graph = 0;
            if let Some(vocabulary) = self.vocabulary {
                trace
                    .add(nvjet(1, vocabulary, self.hidden), LmHead)
                    .add(kernel("compiled_activation", 1), Sampling)
                    .add(kernel("softmax", 1), Sampling)
                    .add(kernel("sampling", 1), Sampling);
            }
        }
        trace
    }

    fn linear(&self, trace: &mut Trace, [rows, features, depth]: [u64; 3], role: Role) {
        trace.add(
            self.quantized
                .map_or_else(|| nvjet(rows, features, depth), |key| kernel(key, 132)),
            role,
        );
        if role == Down && self.quantized.is_none() {
            trace.add(kernel("split_reduce", 160), Down);
        }
        if self.parallel && matches!(role, OProj | Down) {
            trace.add(kernel("nccl", 16), Collective);
        }
    }

    fn projections(&self, trace: &mut Trace, rows: u64, widths: &[u64], role: Role) {
        let fused = [widths.iter().sum()];
        for &features in if self.fused { &fused } else { widths } {
            self.linear(trace, [rows, features, self.hidden], role);
            trace.add(kernel("compiled_norm", 77), Other);
        }
    }

    fn attention(&self, trace: &mut Trace, rows: u64) {
        trace.add(kernel("norm", rows as u32), Other);
        self.projections(trace, rows, &[self.queries, self.keys, self.keys], Qkv);
        if self.graphs == Graphs::Piecewise {
            trace.graph = 0;
        }
        if self.matmul_attention {
            let heads = Kernel {
                gemm: Some(GemmCall {
                    batch: 32,
                    ..call(rows, 128, 128)
                }),
                ..nvjet(rows, 1, 1)
            };
            trace
                .add(heads.clone(), Attention)
                .add(kernel("softmax", 32), Other)
                .add(heads, Attention);
        } else {
            trace
                .add(kernel("fa3", 132), Attention)
                .add(kernel("fa3", 8), Attention);
        }
    }

    fn mlp(&self, trace: &mut Trace, rows: u64) {
        trace.add(kernel("norm", rows as u32), Other);
        if self.mlp != Mlp::Dense {
            trace.add(nvjet(rows, 128, self.hidden), Moe);
        }
        let (rows, experts, up, down) = match self.mlp {
            Mlp::Dense => (rows, 1, GateUp, Down),
            Mlp::ExpertLoop => (1, 2, Moe, Moe),
            Mlp::FusedExperts => {
                trace
                    .add(kernel("routing", 1), Moe)
                    .add(kernel("experts", 96), Moe)
                    .add(kernel("experts", 64), Moe);
                return;
            }
        };
        for _ in 0..experts {
            self.projections(trace, rows, &[self.inner; 2], up);
            self.linear(trace, [rows, self.hidden, self.inner], down);
        }
    }
}

fn wanted(trace: &Trace) -> Vec<Role> {
    trace.runs.iter().map(|run| run.1).collect()
}

#[test]
fn every_launch_of_every_model_gets_its_role() {
    for model in MODELS {
        let trace = model.run(&[8, 8, 12]);
        assert_eq!(trace.views().roles, wanted(&trace), "{model:?}");
    }
}

#[test]
fn a_block_whose_mlp_runs_beside_its_attention_gets_no_wrong_role() {
    let [qkv, o_proj, up, down] = [
        (6144, 4096, Qkv),
        (4096, 4096, OProj),
        (16_384, 4096, GateUp),
        (4096, 16_384, Down),
    ];
    for (before, after) in [
        (vec![qkv], vec![up, o_proj, down]),
        (vec![qkv], vec![up, down, o_proj]),
        (vec![up, qkv], vec![o_proj, down]),
        (vec![qkv, up], vec![o_proj, down]),
    ] {
        let mut trace = Trace::default();
        for _ in 0..2 * LAYERS {
            for &(features, depth, role) in &before {
                trace.add(nvjet(8, features, depth), role);
            }
            trace.add(kernel("fa3", 132), Attention);
            for &(features, depth, role) in &after {
                trace.add(nvjet(8, features, depth), role);
            }
        }
        let found = trace.views().roles;
        let is_right = |(found, wanted): (&Role, Role)| [wanted, Other].contains(found);
        assert!(
            found.iter().zip(wanted(&trace)).all(is_right),
            "{after:?}: {found:?}"
        );
    }
}

#[test]
fn two_models_that_take_turns_get_no_wrong_role() {
    for first in MODELS {
        for second in MODELS {
            let mut trace = first.run(&[8]);
            for model in [second, first, second] {
                trace.runs.extend(model.run(&[8]).runs);
            }
            let found = trace.views().roles;
            let wrong = (found.into_iter().zip(wanted(&trace)))
                .filter(|&(found, wanted)| ![wanted, Other].contains(&found));
            assert_eq!(wrong.collect::<Vec<_>>(), [], "{first:?} {second:?}");
        }
    }
}

#[test]
fn a_window_may_start_and_end_anywhere() {
    for model in MODELS.iter().filter(|model| !model.matmul_attention) {
        let whole = model.run(&[8, 8, 8]);
        let step = whole.runs.len() / 3;
        for start in 0..step {
            let trace = Trace {
                runs: whole.runs[start..start + step + 7].to_vec(),
                graph: 0,
            };
            // A split-K reduce at the start has no GEMM to follow.
            assert_eq!(
                trace.views().roles[1..],
                wanted(&trace)[1..],
                "from {start} of {model:?}"
            );
        }
    }
}

#[test]
fn steps_are_counted_with_their_rows() {
    for model in MODELS {
        let totals = model.run(&[8, 8, 12, 1, 1]).views().totals;
        let steps = [(RowClass::One, 2), (RowClass::To8, 2), (RowClass::To32, 1)];
        assert_eq!(
            (totals.steps, totals.step_rows),
            (steps.into(), 30),
            "{model:?}"
        );
        assert_eq!(
            totals
                .by_rows
                .values()
                .map(|class| class.launches)
                .sum::<u64>(),
            totals.all.launches
        );
    }
}

#[test]
fn a_step_that_started_before_the_window_is_not_counted() {
    let mut trace = LLAMA.run(&[8, 8, 8]);
    trace.runs.drain(..20);
    assert_eq!(trace.views().totals.step_count(), 2);
}

#[test]
fn eager_passes_with_no_output_head_have_rows_but_no_count() {
    let totals = Model {
        vocabulary: None,
        ..LLAMA
    }
    .run(&[8, 8])
    .views()
    .totals;
    assert_eq!(
        (totals.step_count(), totals.by_rows[&RowClass::To8].launches),
        (0, totals.all.launches)
    );
}

#[test]
fn the_cache_write_tells_rows_only_inside_a_graph() {
    for (graphs, fill) in [(Graphs::Whole, Some(0.25)), (Graphs::Piecewise, None)] {
        let mut trace = Model {
            quantized: Some("machete"),
            vocabulary: None,
            graphs,
            ..LLAMA
        }
        .run(&[4, 4]);
        for (launched, ..) in &mut trace.runs {
            if *launched == kernel("norm", 4) {
                *launched = kernel("compiled_norm", 4);
            }
        }
        for at in (0..trace.runs.len()).rev() {
            if trace.runs[at].0 == kernel("fa3", 132) {
                trace
                    .runs
                    .insert(at, (kernel("cache_write", 4), Other, trace.runs[at].2));
            }
        }
        assert_eq!(
            trace.views().totals.by_role[&Qkv]
                .views
                .get(View::FragmentFill),
            fill
        );
    }
}

#[test]
fn gemms_outside_a_transformer_have_no_role() {
    let mut trace = Trace::default();
    for _ in 0..20 {
        trace
            .add(nvjet(8, 6144, 4096), Other)
            .add(nvjet(8, 4096, 6144), Other);
    }
    assert_near(trace.views().totals.all.views.get(View::RoleKnown), 0.0);
}

#[test]
fn a_second_projection_before_attention_is_no_part_of_the_mlp() {
    let gemm = || kernel("machete", 132);
    let activation = Kernel {
        name: "vllm::act_and_mul_kernel<bf16>".into(),
        ..kernel("norm", 1)
    };
    let mut trace = Trace::default();
    for _ in 0..LAYERS {
        trace
            .add(gemm(), Other)
            .add(gemm(), Qkv)
            .add(kernel("delta_rule", 1), Attention);
        trace
            .add(gemm(), OProj)
            .add(gemm(), GateUp)
            .add(activation.clone(), Other)
            .add(gemm(), Down);
    }
    let wanted: Vec<_> = trace.runs.iter().map(|run| run.1).collect();
    assert_eq!(trace.views().roles[7..21], wanted[7..21]);
}

#[test]
fn humming_is_taken_for_experts_only_beside_a_router() {
    for (before, role) in [("routing", Moe), ("norm", Other)] {
        let views = Trace::default()
            .add(kernel(before, 1), role)
            .add(kernel("humming", 132), role)
            .views();
        assert_eq!(views.roles, [role; 2]);
    }
}

#[test]
fn an_output_head_without_a_shape_still_ends_its_step() {
    let mut trace = LLAMA.run(&[8, 8, 8]);
    trace
        .runs
        .iter_mut()
        .filter(|run| run.1 == LmHead)
        .for_each(|run| run.0.gemm = None);
    trace.runs.truncate(trace.runs.len() - 4);
    let views = trace.views();
    assert_eq!(
        (&views.roles, views.totals.step_count()),
        (&wanted(&trace), 3)
    );
    assert_eq!(
        views.totals.by_role[&LmHead].views.get(View::FragmentFill),
        None
    );
}
