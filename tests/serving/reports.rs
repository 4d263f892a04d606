//! These are recorded reports with their counts changed.

use hopper_exporter::kernel::{Family, Role};
use hopper_exporter::step::{TraceTotals, of_steps};
use hopper_exporter::view::View;
use hopper_protocol::{StepDetail, StepReport, TritonCall};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_near, reports};

/// Returns a report of one timed step of the MoE model with so many rows.
fn step(rows: u32) -> StepReport {
    let mut all = reports("qwen-moe-steps");
    for report in &mut all {
        report
            .kinds
            .retain(|kind| kind.rows == Some(rows) && !kind.timed.is_empty());
    }
    all.into_iter()
        .rfind(|report| !report.kinds.is_empty())
        .unwrap()
}

fn with(mut report: StepReport, change: impl FnOnce(&mut StepDetail)) -> TraceTotals {
    change(&mut report.kinds[0].details[0]);
    of_steps(&report).totals
}

#[test]
fn under_expert_parallelism_only_the_local_blocks_are_work() {
    let whole = with(step(16), |_| ()).by_family[&Family::TritonMoe].clone();
    let part = with(step(16), |detail| {
        for call in &mut detail.experts {
            (call.local_blocks, call.experts) = (20, 20);
        }
    });
    let part = &part.by_family[&Family::TritonMoe];
    assert_near(
        part.views.get(View::FragmentFill),
        whole.views.get(View::FragmentFill).unwrap(),
        1e-9,
    );
    assert_near(
        part.issued_operations / whole.issued_operations,
        20.0 / 83.0,
        1e-9,
    );
}

#[test]
fn counts_that_cannot_be_true_give_no_fill() {
    let totals = with(step(16), |detail| {
        detail
            .experts
            .iter_mut()
            .for_each(|call| call.routed_rows = 5000)
    });
    assert_eq!(
        totals.by_role[&Role::Moe].views.get(View::FragmentFill),
        None
    );
}

#[test]
fn without_lengths_attention_has_a_fill_only_where_no_details_are_read() {
    for (rows, fill) in [(16, 0.125), (700, 0.8319)] {
        let totals = with(step(rows), |detail| detail.batches.clear());
        assert_eq!(
            totals.by_role[&Role::Attention]
                .views
                .get(View::FragmentFill),
            None
        );
        let mut report = step(rows);
        report.kinds[0].details.clear();
        let totals = of_steps(&report).totals;
        let attention = &totals.by_role[&Role::Attention];
        assert_near(attention.views.get(View::FragmentFill), fill, 1e-4);
        assert_eq!(attention.useful_operations, 0.0);
    }
}

#[test]
fn lengths_alone_give_attention_in_a_sliding_window_no_fill() {
    let fill = |report: &StepReport| {
        let attention = &of_steps(report).totals.by_role[&Role::Attention];
        attention.views.get(View::FragmentFill)
    };
    let mut report = step(700);
    assert!(fill(&report).is_some());
    // The first two flags are those of the causal mask and of the window.
    for kernel in &mut report.kernels {
        kernel.name = kernel.name.replace("Sm90ELb1ELb0E", "Sm90ELb0ELb1E");
    }
    assert_eq!(fill(&report), None);
}

#[test]
fn a_dense_triton_gemm_has_a_fill_where_its_grid_tells_the_tile() {
    // Only 256 by 128 cuts the first into 3 by 40 blocks. Any tile of 16 rows or more fits the second.
    for (rows, blocks, fill) in [(700, 120, Some(700.0 / 768.0)), (16, 40, None)] {
        let mut report = step(rows);
        let qkv = &mut report.kernels[report.kinds[0].timed[0][0].kernel as usize];
        (qkv.name, qkv.gemm, qkv.grid) =
            ("_w8a8_triton_block_scaled_mm".into(), None, [blocks, 1, 1]);
        let launches = &report.kinds[0].timed[0];
        let own = (0..)
            .zip(launches)
            .filter(|(_, one)| one.kernel == launches[0].kernel);
        let sizes = [rows, 5120, 2048];
        let calls: Vec<_> = own
            .map(|(launch, _)| TritonCall { launch, sizes })
            .collect();
        let totals = with(report, |detail| detail.gemms.clone_from(&calls));
        let got = totals.by_family[&Family::OtherGemm]
            .views
            .mean(View::FragmentFill);
        assert_eq!(
            got.and_then(|mean| mean.value())
                .map(|got| (got - fill.unwrap()).abs() < 1e-9),
            fill.map(|_| true)
        );
    }
}

fn wild() -> impl Strategy<Value = u32> {
    prop_oneof![0..4_u32, 0..5000_u32, Just(u32::MAX), any::<u32>()]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_counts_give_ratios_or_nothing(numbers in prop::array::uniform16(wild()), edited in any::<u16>()) {
        static SOUND: std::sync::LazyLock<StepReport> = std::sync::LazyLock::new(|| step(700));
        let totals = with(SOUND.clone(), |detail| {
            let (batch, call) = (&mut detail.batches[0], &mut detail.experts[0]);
            let ([queries, keys], [tile_rows, tile_features]) = (&mut batch.sequences[0], &mut call.tile);
            let fields = [
                queries, keys, &mut batch.heads, &mut batch.group, tile_rows, tile_features, &mut call.launch,
                &mut call.features, &mut call.depth, &mut call.routed_rows, &mut call.blocks,
                &mut call.local_blocks, &mut call.experts,
            ];
            for (index, (field, number)) in fields.into_iter().zip(numbers).enumerate() {
                if edited >> index & 1 == 1 {
                    *field = number;
                }
            }
        });
        let views = totals.all.views.values();
        prop_assert!(views.values().all(|value| (0.0..=1.0 + 1e-9).contains(value)), "{views:?}");
        prop_assert!(totals.all.useful_operations <= totals.all.issued_operations);
    }
}

#[test]
fn with_other_ranks_and_no_adapter_experts_whose_blocks_are_all_local_have_no_fill() {
    let mut report = step(16);
    let norm = (report.kernels.iter_mut()).find(|kernel| kernel.name.contains("norm"));
    norm.unwrap().name = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL".into();
    let experts = &of_steps(&report).totals.by_family[&Family::TritonMoe];
    assert_eq!(experts.views.get(View::FragmentFill), None);
}
