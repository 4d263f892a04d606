"""The measured fill of GEMMs whose fill is known, which also checks the card's rate. It takes under a minute."""

import gzip
import json
import time
from pathlib import Path
from typing import Any

from .checks import Checks, run
from .daemon import OFTEN, Daemon, explain
from .fixture import Fixture, wait_for
from .workload import Workload

# Each has its workload, rows and kind, and the fill that Nsight Compute counts. All of these use wgmma.
GEMMS = [
    ("gemms", 9, "bf16", 9 / 16),
    ("told", 1, "bf16", 1 / 8),
    ("told", 8, "bf16", 1),
    ("told", 9, "bf16", 9 / 16),
    ("with_pauses", 9, "bf16", 9 / 16),
    ("with_pauses", 32, "triton", 1 / 2),
    ("told", 64, "bf16", 1),
    ("told", 4096, "bf16", 1),
    ("told", 32, "triton", 1 / 2),
    ("told", 64, "triton", 1),
    ("told", 16, "fp8", 1),
    ("told", 4096, "fp8", 1),
]
SECONDS = 2.8


def explain_alone(fixture: Fixture, recording: Path) -> Any:
    """Explains a recording without its lists of processes, since others may wait idly on the card."""
    with gzip.open(recording) as file:
        lines = [json.loads(line) for line in file]
    for line in lines:
        line.get("event", {}).get("reading", {}).pop("pids", None)
    path = fixture.path("jsonl")
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return explain(fixture, path)


def measured_fill(gpu: Any) -> float | None:
    fill: float | None = gpu["views"].get("measured_fill")
    return fill


def gemms(fixture: Fixture, checks: Checks) -> None:
    workload = Workload(fixture, probe=True)
    for name, rows, kind, fill in GEMMS:
        with checks.section(f"{name}: {kind} GEMMs of {rows} rows"):
            workload.ask("load", workload=f"gemms.{name}", rows=rows, kind=kind)
            with workload.running(), Daemon(fixture, workload.socket, OFTEN, record=f"{name}-{kind}-{rows}") as daemon:
                wait_for("probe", lambda: daemon.scrape().get("source_up", source="probe"))
                time.sleep(SECONDS)
                live = daemon.report()
            gpu = explain_alone(fixture, daemon.recording)
            checks.near("measured fill", measured_fill(gpu), fill, 0.03)
            checks.note("live", live["views"].get("measured_fill"), live.get("no_measured_fill", ""))
            checks.equal("kernels in doubt", gpu.get("fill_in_doubt") or [], [])


if __name__ == "__main__":
    run(__doc__, {"gemms": gemms})
