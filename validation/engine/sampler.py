"""vLLM's sampler under the probe and `torch.profiler` at once, so that both time the very same launches."""

import json
import statistics
from itertools import pairwise
from pathlib import Path

from ..checks import Checks
from ..daemon import OFTEN, Daemon
from ..fixture import Fixture, wait_for
from . import accuracy, traffic
from .server import Server

KERNEL = "_gumbel_sample_kernel"


def profiled(folder: Path) -> tuple[list[float], list[float]]:
    """Returns the profiler's microseconds for the launches that the probe timed, and for the untouched ones."""
    trace = json.loads(wait_for("profile", lambda: next(folder.glob("*.pt.trace.json"), None)).read_text())
    kernels = sorted((event for event in trace["traceEvents"] if event.get("cat") == "kernel"), key=lambda k: k["ts"])
    timed: list[float] = []
    untouched: list[float] = []
    for before, kernel in pairwise(kernels):
        if kernel["name"] == KERNEL and kernel["args"]["grid"][0] == traffic.LONG_DECODE_ROWS:
            (timed if before["name"].startswith("hopper_stamp") else untouched).append(kernel["dur"])
    return timed, untouched


def start(fixture: Fixture, model: str) -> tuple[Server, Path]:
    folder = fixture.path("profile")
    config = {
        "profiler": "torch",
        "torch_profiler_dir": str(folder),
        "ignore_frontend": True,
        **{f"torch_profiler_{option}": False for option in ("with_stack", "use_gzip", "dump_cuda_time_total")},
    }
    return Server(fixture, model, "probe", options=["--profiler-config", json.dumps(config)]), folder


def compare(fixture: Fixture, checks: Checks, server: Server, folder: Path) -> None:
    traffic.long_decode(server, 0)
    with Daemon(fixture, server.socket, OFTEN, record=f"{server.model}-{folder.name}") as daemon:
        wait_for("probe", lambda: daemon.scrape().get("source_up", source="probe"))
        before = server.steps()
        server.open("/start_profile", {}).close()
        traffic.repeat(traffic.long_decode, server, 3)
        accuracy.settled_count(daemon, server.steps() - before)
    server.open("/stop_profile", {}).close()
    timed, untouched = profiled(folder)
    ours = [
        time
        for key, times in accuracy.durations(daemon.recording).items()
        for name, grid, *_ in [json.loads(key)]
        if name == KERNEL and grid[0] == traffic.LONG_DECODE_ROWS
        for time in times
    ]
    fixture.keep("sampler", {"ours": ours, "timed": timed, "untouched": untouched})
    expected = statistics.mean(timed)
    checks.note("launches timed", len(ours), f"{len(timed)} by the profiler")
    checks.near("their mean, µs", statistics.mean(ours), expected, accuracy.tolerance(expected))
    checks.note("untouched launches, µs", statistics.mean(untouched), f"{min(untouched):.1f} to {max(untouched):.1f}")
