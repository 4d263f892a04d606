//! These tests cover exports that lack something, and those that cannot be read. The three small
//! files follow the layout of public exports, with neutral names.

use serde_json::json;

use crate::*;

/// Checks the only kernel of a file, by JSON pointers.
#[track_caller]
fn assert_kernel(name: &str, wanted: Value) {
    let report: Value = serde_json::from_str(&run(&[name, "--json"]).unwrap()).unwrap();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 1);
    for (pointer, wanted) in wanted.as_object().unwrap() {
        let found = report["kernels"][0].pointer(pointer).unwrap();
        match found.as_f64().zip(wanted.as_f64()) {
            Some((found, wanted)) => {
                assert!((found / wanted - 1.0).abs() < 1e-4, "{pointer}: {found}")
            }
            None => assert_eq!(found, wanted, "{pointer}"),
        }
    }
}

#[test]
fn chosen_metrics_show_with_ours_unknown() {
    assert_kernel(
        "chosen-metrics.csv",
        json!({
            "/name": "scale_rows", "/blocks": 528, "/sms": null, "/blocks_per_sm": null, "/waves": null,
            "/theoretical_occupancy": null, "/sm_coverage": null, "/wave_efficiency": null, "/limiters": [],
            "/reported/dram_bandwidth": 0.3175, "/reported/duration_seconds": 185.088e-6, "/reported/waves": 1,
            "/reported/sm_throughput": 0.6682, "/reported/achieved_occupancy": 0.4003,
        }),
    );
    let table = run(&["chosen-metrics.csv"]).unwrap();
    for part in ["- (1.00)", "(185.1 µs)", "(40.0%)", "(66.8%)"] {
        assert!(table.contains(part), "{table}");
    }
}

#[test]
fn an_export_from_the_window_gives_our_views() {
    assert_kernel(
        "gui-export.csv",
        json!({
            "/name": "row_softmax", "/blocks": 32_768, "/sms": 132, "/blocks_per_sm": 2, "/waves": 124.12,
            "/theoretical_occupancy": 0.25, "/reported/waves": 62.06, "/reported/duration_seconds": 741.86e-6,
        }),
    );
}

#[test]
fn the_window_may_export_several_kernels() {
    let one = data("gui-export.csv").replace('\u{feff}', "");
    let kernel = analyze(&one, None).unwrap().kernels.remove(0);
    let side_by_side: String = one
        .lines()
        .map(|line| format!("{line},{}\n", line.split_once(',').unwrap().1))
        .collect();
    for two in [one.repeat(2), side_by_side] {
        assert_eq!(
            analyze(two, None).unwrap().kernels,
            [kernel.clone(), kernel.clone()]
        );
    }
}

#[test]
fn an_old_export_that_names_no_device_shows_its_own_figures() {
    assert_kernel(
        "old-details-no-cc.csv",
        json!({
            "/blocks": 506, "/sms": null, "/waves": null, "/theoretical_occupancy": null,
            "/reported/waves": 0.63, "/reported/theoretical_occupancy": 0.9375,
        }),
    );
}

#[test]
fn a_missing_column_leaves_unknown_only_what_needs_it() {
    let raw = data("full-raw.csv");
    let full = analyze(&raw, None).unwrap().kernels.remove(0);
    for name in [
        "launch__registers_per_thread",
        "launch__shared_mem_per_block_dynamic",
    ] {
        let report = rewritten(&raw, b',', |column, field| {
            (column != name).then(|| field.into())
        });
        let kernel = analyze(report, None).unwrap().kernels.remove(0);
        assert_eq!(
            (kernel.views.theoretical_occupancy, kernel.views.waves),
            (None, None)
        );
        assert_eq!(kernel.views.sm_coverage, full.views.sm_coverage);
        assert_eq!(kernel.reported, full.reported);
    }
}

#[test]
fn sections_without_the_launch_statistics_show_their_own_figures() {
    let report: String = data("full-details.csv")
        .split_inclusive('\n')
        .filter(|line| !line.contains("Launch Statistics"))
        .collect();
    let kernel = analyze(report, None).unwrap().kernels.remove(0);
    assert_eq!(kernel.views.theoretical_occupancy, None);
    assert!((kernel.reported.dram_bandwidth.unwrap() - 0.6060).abs() < 1e-4);
}

#[test]
fn a_form_that_cannot_be_read_is_named() {
    for (text, form) in [
        (
            "  scale (4, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0\n    Section: Occupancy\n",
            "without `--csv`",
        ),
        (
            "Time (%),Total Time (ns),Instances,Name\n100,5,1,scale\n",
            "Nsight Systems",
        ),
        (
            "Kernel Name,Invocations,Metric Name,Metric Unit,Minimum,Maximum,Average\nscale,1,Duration,ns,1,1,1\n",
            "--print-summary",
        ),
        (
            "\"Kernel Name\",\"scale\"\n\"Address\",\"Source\"\n\"0x0\",\"EXIT\"\n",
            "source page",
        ),
        (
            "ID,Function Name,Demangled Name\n0,scale,scale\n",
            "list of results",
        ),
        (
            "==WARNING== No kernels were profiled.\n",
            "profiled no kernel",
        ),
    ] {
        let message = analyze(text, None).unwrap_err().to_string();
        assert!(
            message.contains(form) && message.contains("--page raw"),
            "{message}"
        );
    }
}

#[test]
fn a_file_in_which_no_metric_is_known_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let renamed = folder.path().join("renamed.csv");
    std::fs::write(&renamed, data("llama-gemms.csv").replace("__", " ")).unwrap();
    let warning = |file: &std::path::Path| {
        let output = harness::command().arg("analyze").arg(file).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert!(warning(&renamed).contains("keep Nsight Compute's names"));
    let chosen = std::path::Path::new(DATA).join("chosen-metrics.csv");
    assert_eq!(warning(&chosen), "");
}
