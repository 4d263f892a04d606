"""The safety checks with unusual graphs, and with hosts other than PyTorch. They are for the default probe."""

import os
import time
from collections.abc import Callable
from typing import Any

from .checks import Checks
from .daemon import FakeDaemon
from .fixture import Fixture, wait_for
from .workload import Workload

LEFT_FREE_MIB = 8


def timed_steps(report: Any) -> list[list[list[int]]]:
    return [step for kind in report["kinds"] for step in kind.get("timed", [])]


def counted(report: Any) -> int:
    return sum(kind["launches"] for kind in report["kinds"])


def await_report(daemon: FakeDaemon, wanted: Callable[[Any], object]) -> Any:
    return wait_for("such report", lambda: report if wanted(report := daemon.report(600)) else None, 10, 0.5)


def pair(fixture: Fixture, workload: str, **arguments: object) -> tuple[str, Workload]:
    """Returns the output of a plain process, and a process with the probe that has loaded the same workload."""
    plain, probed = (Workload(fixture, probe).send("load", workload=workload, **arguments) for probe in (False, True))
    expected = plain.answer()
    probed.answer()
    plain.close()
    return expected, probed


def watch(checks: Checks, workload: Workload, expected: str, wanted: Callable[[Any], object]) -> Any:
    """Runs the workload until a report is as wanted, and checks each of its outputs meanwhile."""
    with workload.running(check=True) as ran, FakeDaemon(workload.socket) as daemon:
        report = await_report(daemon, wanted)
        time.sleep(0.7)
    checks.equal("output throughout", ran["digests"], [expected])
    return report


def finish(checks: Checks, workload: Workload) -> None:
    checks.equal("exit code", workload.close(), 0)


def branches(fixture: Fixture, checks: Checks) -> None:
    expected, workload = pair(fixture, "graphs.branches")
    step = timed_steps(watch(checks, workload, expected, timed_steps))[0]
    kernel_time = sum(duration for _, _, duration, _ in step)
    span = max(start + duration for _, start, duration, _ in step)
    checks.at_least("kernel time over the step's span", kernel_time / span, 1.5)
    finish(checks, workload)


def updated_graph(fixture: Fixture, checks: Checks) -> None:
    expected, workload = pair(fixture, "graphs.updatable")
    watch(checks, workload, expected, timed_steps)
    updated = workload.ask("hazard", name="update_graph")
    checks.that("the update changes the output", updated != expected)
    report = watch(checks, workload, updated, lambda report: "updates" in report.get("problem", ""))
    checks.that("counted and not timed", counted(report) and not timed_steps(report))
    finish(checks, workload)


def full_memory(fixture: Fixture, checks: Checks) -> None:
    expected, workload = pair(fixture, "reference.decode", rows=9, layers=2)
    checks.at_most("free memory, MiB", workload.ask("hazard", name="fill_memory"), LEFT_FREE_MIB)
    report = watch(checks, workload, expected, lambda report: "memory" in report.get("problem", ""))
    checks.that("counted and not timed", counted(report) and not timed_steps(report))
    workload.ask("hazard", name="free_memory")
    watch(checks, workload, expected, timed_steps)
    finish(checks, workload)


def nccl(fixture: Fixture, checks: Checks) -> None:
    meeting_file = str(fixture.path("store"))
    ranks = [Workload(fixture, probe=True) for _ in range(2)]
    for rank, workload in enumerate(ranks):
        workload.send("load", workload="graphs.all_reduce", rank=rank, meeting_file=meeting_file)
    checks.equal("distinct sums", len({workload.answer() for workload in ranks}), 1)
    with FakeDaemon(ranks[0].socket) as daemon:
        names = set()
        for _ in range(3):
            for workload in ranks:
                workload.send("hazard", name="count_wrong_sums", steps=100)
            time.sleep(0.1)
            report = daemon.report(600)
            names |= {report["kernels"][launch[0]]["name"] for step in timed_steps(report) for launch in step}
            checks.equal("wrong sums", [workload.answer(40) for workload in ranks], [0, 0])
        checks.that("NCCL's kernel was timed", any("nccl" in name for name in names))
        # NCCL waits here for every graph that holds its communicator, so a forgotten clone would hang it.
        for workload in ranks:
            workload.send("hazard", name="leave_group")
        checks.equal("both leave the group", [workload.answer(20) for workload in ranks], [True, True])
    for workload in ranks:
        finish(checks, workload)


def other_host(name: str, wanted: Callable[[Any], object]) -> Callable[[Fixture, Checks], None]:
    def check(fixture: Fixture, checks: Checks) -> None:
        expected, workload = pair(fixture, f"frameworks.{name}")
        report = watch(checks, workload, expected, wanted)
        checks.note("launches counted, steps timed", (counted(report), len(timed_steps(report))), report.get("problem"))
        finish(checks, workload)

    return check


PARTS: dict[str, Callable[[Fixture, Checks], None]] = {
    "branches": branches,
    "updated_graph": updated_graph,
    "full_memory": full_memory,
    "nccl": nccl,
    "cupy": other_host("under_cupy", timed_steps),
    "jax": other_host("under_jax", counted),
    **({"cuda_12": other_host("under_cuda_12", timed_steps)} if "CUDART_12" in os.environ else {}),
}
