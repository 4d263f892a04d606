//! `analyze` prints the views of each kernel in an Nsight Compute export.

use std::path::PathBuf;

use anyhow::Context;

use crate::explain::content::duration;
use crate::ncu::{self, Analysis, AnalyzedKernel, Report, Reported};
use crate::terminal::printable;
use crate::view::KernelViews;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The raw or details page from `ncu --csv`, or an export from Nsight Compute's window
    #[arg(value_name = "REPORT.csv")]
    report: PathBuf,
    /// CUBLASLT_LOG_LEVEL=2 output for the same calls, which gives the GEMMs their shapes
    #[arg(long, value_name = "FILE")]
    cublas_log: Option<PathBuf>,
    /// Print JSON, with every value
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let report = ncu::read(&args.report).and_then(|text| Report::parse(&text));
    let mut report = report.with_context(|| args.report.display().to_string())?;
    if let Some(path) = &args.cublas_log {
        ncu::read(path)
            .and_then(|log| report.pair(&log))
            .with_context(|| path.display().to_string())?;
    }
    let analysis = report.analyze();
    let is_bare =
        |kernel: &AnalyzedKernel| kernel.views.sms == 0 && kernel.reported == Reported::default();
    if analysis.kernels.iter().all(is_bare) {
        super::output::print_error(&format!(
            "hopper-exporter: {}: {NO_METRICS}",
            args.report.display()
        ));
    }
    super::output::print(if args.json {
        serde_json::to_string_pretty(&analysis)? + "\n"
    } else {
        table(&analysis)
    })
}

const NAME_WIDTH: usize = 48;
const NO_METRICS: &str = "no metric in it has a name that is known here, such as \
    launch__registers_per_thread; keep Nsight Compute's names, and profile with `--section LaunchStats`";
const UNKNOWN: &str = "-";
const LEGEND: &str = "\nComputed from launch geometry and shapes; in brackets, the report's own figure. \
    - is unknown.\nm64 is a model. A cuBLAS GEMM's fill needs its shape: see --cublas-log.\n";

type Column = (&'static str, fn(&AnalyzedKernel) -> String);

/// The columns of the view table go between these and [`LAST_COLUMNS`].
const FIRST_COLUMNS: [Column; 9] = [
    ("id", |k| whole(k.id.map(u64::from))),
    ("kernel", |k| short_name(&k.views.name)),
    ("rows", |k| whole(k.views.rows)),
    ("blocks/SM", |k| {
        beside(
            whole,
            k.views.blocks_per_sm.map(u64::from),
            k.reported.blocks_per_sm.map(u64::from),
        )
    }),
    ("waves", |k| {
        beside(decimal, k.views.waves, k.reported.waves)
    }),
    ("coverage", |k| percent(k.views.sm_coverage)),
    ("occupancy", |k| {
        beside(
            percent,
            k.views.theoretical_occupancy,
            k.reported.theoretical_occupancy,
        )
    }),
    ("wave eff", |k| percent(k.views.wave_efficiency)),
    ("fill", |k| {
        beside(percent, k.views.fragment_fill, k.reported.counted_fill)
    }),
];

const LAST_COLUMNS: [Column; 7] = [
    ("duration", |k| {
        k.reported
            .duration_seconds
            .map_or(UNKNOWN.into(), |seconds| {
                format!("({})", duration(Some(seconds)))
            })
    }),
    ("achieved", |k| theirs(k.reported.achieved_occupancy)),
    ("SM", |k| theirs(k.reported.sm_throughput)),
    ("tensor", |k| theirs(k.reported.tensor_active)),
    ("DRAM", |k| theirs(k.reported.dram_bandwidth)),
    ("long_scoreboard", |k| {
        theirs(k.reported.stalls.get("long_scoreboard").copied())
    }),
    ("limited by", |k| {
        k.views
            .limiters
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }),
];

/// Lays out the table, without the columns in which nothing is known.
fn table(analysis: &Analysis) -> String {
    let mut lines = vec![String::new(); analysis.kernels.len() + 1];
    let mut add = |title: &str, cell: &dyn Fn(&AnalyzedKernel) -> String| {
        let cells: Vec<_> = [title.to_owned()]
            .into_iter()
            .chain(analysis.kernels.iter().map(cell))
            .collect();
        if cells[1..]
            .iter()
            .any(|cell| !cell.is_empty() && cell != UNKNOWN)
        {
            let width = cells
                .iter()
                .map(|cell| cell.chars().count())
                .max()
                .unwrap_or(0);
            lines
                .iter_mut()
                .zip(cells)
                .for_each(|(line, cell)| *line += &format!("{cell:width$}  "));
        }
    };
    for (title, cell) in FIRST_COLUMNS {
        add(title, &cell);
    }
    for (title, value) in KernelViews::COLUMNS {
        add(title, &|kernel| percent(value(&kernel.views)));
    }
    for (title, cell) in LAST_COLUMNS {
        add(title, &cell);
    }
    lines
        .iter()
        .flat_map(|line| [line.trim_end(), "\n"])
        .chain([LEGEND])
        .collect()
}

fn short_name(name: &str) -> String {
    printable(name.trim_start_matches("void "), NAME_WIDTH)
}

fn beside<T>(show: fn(Option<T>) -> String, ours: Option<T>, reported: Option<T>) -> String {
    if reported.is_some() {
        format!("{} ({})", show(ours), show(reported))
    } else {
        show(ours)
    }
}

fn theirs(ratio: Option<f64>) -> String {
    if ratio.is_some() {
        format!("({})", percent(ratio))
    } else {
        UNKNOWN.into()
    }
}

fn whole(value: Option<u64>) -> String {
    value.map_or(UNKNOWN.into(), |value| value.to_string())
}

fn decimal(value: Option<f64>) -> String {
    value.map_or(UNKNOWN.into(), |value| format!("{value:.2}"))
}

fn percent(ratio: Option<f64>) -> String {
    ratio.map_or(UNKNOWN.into(), |ratio| format!("{:.1}%", ratio * 100.0))
}
