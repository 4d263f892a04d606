"""Sets the exporter's values beside the hardware counters and Nsight Compute."""

import collections
import json
import subprocess
import time
from typing import Any

from .checks import Checks, run
from .daemon import OFTEN, QUICK, Daemon
from .fixture import ROOT, Fixture
from .nsight import DURATION, Profiled
from .workload import Workload

WITH_RANGE = QUICK | {"range.enabled": "true", "counters.enabled": "false"}
GEMM_ROLES = ["qkv", "o_proj", "gate_up", "down"]
# These are the roles that each weight has in a layer, by its output features and its depth.
LLAMA = {
    (4096, 4096): ["qkv", "o_proj"],
    (1024, 4096): ["qkv"],
    (14336, 4096): ["gate_up"],
    (4096, 14336): ["down"],
    (128256, 4096): ["lm_head"],
}
QWEN3 = {
    (4096, 2560): ["qkv"],
    (1024, 2560): ["qkv"],
    (2560, 4096): ["o_proj"],
    (9728, 2560): ["gate_up"],
    (2560, 9728): ["down"],
    (151936, 2560): ["lm_head"],
}
REFERENCE = {(6144, 4096): ["qkv"], (4096, 4096): ["o_proj"], (28672, 4096): ["gate_up"], (4096, 14336): ["down"]}
TENSOR = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"
DRAM = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
THROUGHPUT = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
OCCUPANCY = "sm__maximum_warps_per_active_cycle_pct"
# arXiv 2609.12923, from summaries of it: vLLM 0.16 on an H100 NVL.
PAPER = [
    ("sm_throughput", range(1, 9), "6.5-12.7"),
    ("sm_throughput", range(32, 33), "34-73"),
    ("sm_throughput", range(2048, 4097), "73-97"),
    ("achieved_occupancy", range(1, 9), "13.8-14.8"),
    ("long_scoreboard", range(1, 9), "70-84"),
    ("long_scoreboard", range(2048, 4097), "19-36"),
    *(("fragment_fill", range(rows, rows + 1), f"{100 * rows / 64:.3g}") for rows in (1, 4, 8)),
]
STALLED = "smsp__warps_issue_stalled_long_scoreboard.sum"
RESIDENT = "smsp__warps_active.sum"


def range_counters(fixture: Fixture, checks: Checks) -> None:
    workload = Workload(fixture, probe=True, cupti=True)
    for kind, rows in (("bf16", 9), ("fp8", 4), ("fp16", 65)):
        with checks.section(f"range counters, {kind} GEMMs of {rows} rows"):
            workload.ask("load", workload="gemms.gemms", rows=rows, kind=kind)
            with (
                workload.running() as ran,
                Daemon(fixture, workload.socket, WITH_RANGE, record=f"range-{kind}") as daemon,
            ):
                computed = daemon.until("fragment_fill_ratio").get("fragment_fill_ratio") or 0
                daemon.command("range")
                scrape = daemon.until("range_fragment_fill_ratio", seconds=2)
            stalls = scrape.all("range_warp_stall_ratio")
            checks.near(f"sum of {len(stalls)} stall shares", sum(series.value for series in stalls), 1, 0.05)
            checks.near("counted fill", scrape.get("range_fragment_fill_ratio"), computed, 0.03)
            checks.note("pause as exported, s", scrape.get("range_pause_seconds_total"))
            usual = sorted(ran["seconds"])[len(ran["seconds"]) // 2]
            checks.note("pause as the workload saw it, s", sum(s - usual for s in ran["seconds"] if s > 2 * usual))
    with checks.section("a Triton GEMM with 8 tokens on M"):
        workload.ask("load", workload="gemms.gemms", rows=8, kind="triton")
        with workload.running(), Daemon(fixture, workload.socket, WITH_RANGE, record="triton") as daemon:
            fill = daemon.until("kernel_seconds_total").get("fragment_fill_ratio")
        checks.that("fragment_fill", fill is None or abs(fill - 0.125) < 0.01, fill, "0.125, or absent")
    workload.close()


def right_role_share(report: Any, weights: dict[tuple[int, int], list[str]]) -> float:
    """GEMM time outside the report's top kernels counts as wrong."""
    by_shape = collections.defaultdict(list)
    for kernel in report["top_kernels"]:
        by_shape[kernel["features"], kernel["depth"]].append(kernel)
    right = 0.0
    for shape, roles in weights.items():
        # A shape with two roles must be launched as often for the one as for the other.
        due = sum(kernel["launches"] for kernel in by_shape[shape]) / len(roles)
        for role in roles:
            own = [kernel for kernel in by_shape[shape] if kernel["role"] == role]
            right += sum(kernel["seconds"] for kernel in own) * min(
                1, due / max(1, sum(kernel["launches"] for kernel in own))
            )
    return float(right / report["trace"]["all"]["gemm_seconds"])


def roles(fixture: Fixture, checks: Checks) -> None:
    runs: dict[str, tuple[dict[str, Any], dict[tuple[int, int], list[str]]]] = {
        "reference": ({"workload": "reference.decode", "rows": 8}, REFERENCE),
        "llama": ({"workload": "generate.generate", "name": "llama"}, LLAMA),
        "qwen3": ({"workload": "generate.generate", "name": "qwen3"}, QWEN3),
    }
    workloads = {name: Workload(fixture, probe=True).send("load", **scene) for name, (scene, _) in runs.items()}
    for name, workload in workloads.items():
        with checks.section(f"roles, {name}"):
            workload.answer()
            with workload.running(), Daemon(fixture, workload.socket, WITH_RANGE, record=f"roles-{name}") as daemon:
                daemon.until("fragment_fill_ratio")
                checks.at_least("GEMM time with the right role", right_role_share(daemon.report(), runs[name][1]), 0.95)
        workload.process.kill()


def by_role(kernels: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The reference workload's kernels, by their place in its layers."""
    groups = collections.defaultdict(list)
    gemms = 0
    for kernel in kernels:
        name = kernel["Kernel Name"]
        gemms += "nvjet" in name
        if "nvjet" in name or "splitKreduce" in name:
            groups[GEMM_ROLES[(gemms - 1) % 4]].append(kernel)
        else:
            groups["attention" if any(mark in name for mark in ("cudnn", "flash", "fmha")) else "other"].append(kernel)
    return groups


def nsight_views(kernels: list[dict[str, Any]]) -> dict[str, float]:
    def total(metric: str) -> float:
        return float(sum(kernel[metric] for kernel in kernels))

    def mean(metric: str) -> float:
        return float(sum(kernel[metric] * kernel[DURATION] for kernel in kernels) / total(DURATION) / 100)

    return {
        "time": total(DURATION),
        "tensor_active": mean(TENSOR),
        "dram_bandwidth": mean(DRAM),
        "warp_stall": total(STALLED) / total(RESIDENT),
        "sm_throughput": mean(THROUGHPUT),
    }


def role_counters(fixture: Fixture, checks: Checks) -> None:
    scenes: dict[str, dict[str, Any]] = {
        "decode": {"workload": "reference.decode", "rows": 8},
        "prefill": {"workload": "reference.prefill"},
    }
    metrics = [DURATION, TENSOR, DRAM, THROUGHPUT, STALLED, RESIDENT]
    workload = Workload(fixture, probe=True)
    for name, scene in scenes.items():
        with checks.section(f"counters by role, {name}: live beside Nsight Compute"):
            profiled = Profiled(fixture, metrics, name=f"nsight-{name}").send("load", **scene, graph=False, layers=2)
            workload.ask("load", **scene)
            profiled.answer()
            kernels = profiled.kernels()
            with workload.running(), Daemon(fixture, workload.socket, QUICK, record=f"counters-{name}") as daemon:
                daemon.until("sm_throughput_ratio")
                time.sleep(0.5)
                scrape = daemon.scrape()
            whole = nsight_views(kernels)
            checks.note("whole step: sm_throughput", scrape.get("sm_throughput_ratio"), f"{whole['sm_throughput']:.3f}")
            checks.note(
                "whole step: long_scoreboard",
                scrape.get("warp_stall_ratio", reason="long_scoreboard"),
                f"{whole['warp_stall']:.3f}",
            )
            for role, own in by_role(kernels).items():
                wanted = nsight_views(own)
                share = wanted["time"] / whole["time"]
                for view in ("tensor_active", "dram_bandwidth", "warp_stall"):
                    label = f"{role} ({share:.0%}): {view}"
                    got = scrape.get(f"role_{view}_ratio", role=role)
                    # These are too short for the samples, so they must not be served.
                    if role == "other" or (role, name) == ("o_proj", "decode"):
                        checks.equal(label, got, None)
                    else:
                        checks.near(label, got, wanted[view], 0.10)
    workload.close()


def barriers(fixture: Fixture, checks: Checks) -> None:
    profiled = {count: Profiled(fixture, [OCCUPANCY], name=f"barriers-{count}") for count in (1, 5, 16)}
    workload = Workload(fixture, probe=True)
    for count, reference in profiled.items():
        with checks.section(f"a kernel with {count} named barriers, beside Nsight Compute"):
            for process in (reference, workload):
                process.ask("load", workload="frameworks.with_barriers", barriers=count)
            (kernel,) = reference.kernels()
            with workload.running(), Daemon(fixture, workload.socket, OFTEN) as daemon:
                occupancy = daemon.until("theoretical_occupancy_ratio").get("theoretical_occupancy_ratio")
            checks.near("theoretical occupancy", occupancy, float(kernel[OCCUPANCY]) / 100, 0.001)
    workload.close()


def beside_paper(fixture: Fixture, checks: Checks) -> None:
    """From the Nsight Compute capture in the repository, so it needs no GPU."""
    capture = ROOT / "tests/support/data/ncu/llama-gemms"
    command = [fixture.binary, "analyze", f"{capture}.csv", "--cublas-log", f"{capture}.log", "--json"]
    kernels = [
        kernel | kernel["reported"] | kernel["reported"]["stalls"]
        for kernel in json.loads(subprocess.check_output(command))["kernels"]
    ]
    with checks.section("Llama-3-8B's GEMMs beside the paper, in percent"):
        for key, rows, paper in PAPER:
            values = [100 * kernel[key] for kernel in kernels if kernel["rows"] in rows]
            checks.note(f"{key} at {rows[0]}-{rows[-1]} rows", f"{min(values):.3g}-{max(values):.3g}", paper)
        qkv = next(kernel for kernel in kernels if (kernel["rows"], kernel["features"]) == (8, 6144))
        checks.note("wave loss of the QKV GEMM", 100 * (1 - qkv["wave_efficiency"]), "27")
        error = max(abs(kernel["fragment_fill"] - kernel["counted_fill"]) for kernel in kernels)
        checks.at_most("computed fill less counted, at worst", error, 0.01)


if __name__ == "__main__":
    counted = {"range": range_counters, "roles": roles, "role-counters": role_counters, "barriers": barriers}
    run(__doc__, counted | {"paper": beside_paper})
