"""What a probe costs `vllm serve`: end to end, in single steps, and in memory."""

import contextlib
import json
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..checks import Checks
from ..daemon import Daemon, FakeDaemon
from ..fixture import Fixture
from ..usage import interval
from . import traffic
from .server import GROUPS, Server

KINDS = {"decode": traffic.decode, "mixed": traffic.mixed}
TURNS = 10
TARGET_PERCENT = 0.5
TARGET_HOST_MB = 64


def take_turns(fixture: Fixture, block: list[Server]) -> None:
    """Gives each server the same requests in turn, and keeps the times.

    Each probe has a daemon with the default periods. PM sampling is off: it would fall on every server alike.
    """
    with contextlib.ExitStack() as daemons:
        for server in block:
            if GROUPS[server.group] is not None:
                daemons.enter_context(Daemon(fixture, server.socket, {"counters.enabled": "false"}))
        seconds: dict[Server, dict[str, list[float]]] = {server: {kind: [] for kind in KINDS} for server in block}
        for turn in range(TURNS):
            for server in random.sample(block, len(block)):
                for kind, requests in KINDS.items():
                    start = time.perf_counter()
                    requests(server, turn)
                    seconds[server][kind].append(time.perf_counter() - start)
        memory = gpu_mebibytes()
        for server in block:
            engine = server.engine()
            host = engine.memory_info()
            row = {"host_mb": host.rss / 1e6, "file_mb": host.shared / 1e6, "gpu_mib": memory[engine.pid]}
            fixture.keep("serving", {"model": server.model, "group": server.group, **row, **seconds[server]})


def warm_up(servers: list[Server]) -> None:
    """The first requests compile kernels, so they are not timed."""

    def send(server: Server) -> None:
        for requests in KINDS.values():
            requests(server, 100)

    with ThreadPoolExecutor(len(servers)) as pool:
        list(pool.map(send, servers))


def gpu_mebibytes() -> dict[int, float]:
    import pynvml

    pynvml.nvmlInit()
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return {process.pid: process.usedGpuMemory / 2**20 for process in processes}


def summarize(fixture: Fixture, checks: Checks, model: str) -> None:
    """Compares the groups block by block, over all the blocks that the output folder holds."""
    rows = [json.loads(line) for line in (fixture.out / "serving.jsonl").read_text().splitlines()]
    groups: dict[str, list[Any]] = {
        group: [row for row in rows if (row["model"], row["group"]) == (model, group)] for group in GROUPS
    }
    if len(groups["plain"]) < 2:
        return checks.note("blocks so far", len(groups["plain"]))

    def beside_plain(group: str, kind: str) -> tuple[float, float]:
        pairs = zip(groups[group], groups["plain"], strict=True)
        return interval([100 * (sum(own[kind]) / sum(plain[kind]) - 1) for own, plain in pairs])

    for kind in KINDS:
        milliseconds = 1e3 * statistics.mean(statistics.mean(row[kind]) for row in groups["plain"])
        checks.note(f"{kind}: plain, ms", milliseconds, f"{len(groups['plain'])} processes a group")
        for group in ("control", "cupti"):
            mean, half = beside_plain(group, kind)
            checks.note(f"{kind}: {group}, %", mean, f"± {half:.2g}")
        mean, half = beside_plain("probe", kind)
        pairs = zip(groups["probe"], groups["control"], strict=True)
        beyond, spread = interval([100 * (sum(own[kind]) / sum(control[kind]) - 1) for own, control in pairs])
        holds = mean <= TARGET_PERCENT or beyond <= spread
        checks.that(f"{kind}: probe, %", holds, mean, f"± {half:.2g}; {beyond:+.2f} ± {spread:.2g} over the control")
    pairs = zip(groups["probe"], groups["control"], strict=True)
    host, gpu = zip(
        *((own["host_mb"] - control["host_mb"], own["gpu_mib"] - control["gpu_mib"]) for own, control in pairs),
        strict=True,
    )
    mean, half = interval(list(host))
    checks.that("host memory, MB", mean < TARGET_HOST_MB, mean, f"± {half:.2g}  under {TARGET_HOST_MB}")
    # With a large model, PyTorch's cache differs between plain servers by far more than the probe takes.
    if "small" in model:
        checks.that("GPU memory, MiB", max(gpu) < 16, max(gpu), f"{gpu}  under 16")
    else:
        checks.note("GPU memory, MiB", gpu)


def host_memory(checks: Checks, plain: Server, probe: Server) -> None:
    """Compares two servers that have answered the same requests, and of which one has had steps timed."""
    warm_up([plain, probe])
    with FakeDaemon(probe.socket) as daemon:
        daemon.report(2000)
        warm_up([plain, probe])
        report = daemon.report(100)
    checks.that("steps were timed", any(kind.get("timed") for kind in report["kinds"]) and not report.get("problem"))
    added = (probe.engine().memory_info().rss - plain.engine().memory_info().rss) / 1e6
    checks.that("host memory, MB", added < TARGET_HOST_MB, added, f"under {TARGET_HOST_MB}")


def worst_gap(server: Server) -> float:
    """Returns the milliseconds by which the slowest of 60 decode steps exceeds their median."""
    times = server.token_times([7] * 32, 64)[3:]
    gaps = [later - earlier for earlier, later in zip(times, times[1:], strict=False)]
    return 1e3 * (max(gaps) - statistics.median(gaps))


def latency(server: Server, length: int) -> float:
    """Returns the milliseconds of a request that takes one step. The prompt is new, so none of it is cached."""
    prompt = traffic.prompt(random.Random(), length)
    start = time.perf_counter()
    server.complete([prompt], 1)
    return 1e3 * (time.perf_counter() - start)


def delays(checks: Checks, server: Server) -> None:
    """What building a clone and timing a step add to the steps that they meet, as a client sees it."""
    with FakeDaemon(server.socket) as daemon:
        untouched = []
        met = []
        for _ in range(5):
            untouched.append(worst_gap(server))
            # Each request runs out before the next, so each builds its clone anew.
            asking = threading.Timer(0.06, daemon.report, [100])
            asking.start()
            met.append(worst_gap(server))
            asking.join()
            time.sleep(0.3)
        checks.note(
            "decode: slowest untouched step, ms", statistics.median(untouched), [round(x, 1) for x in untouched]
        )
        added = statistics.median(met)
        checks.that("decode: slowest step, ms", added <= 5, added, f"{[round(x, 1) for x in met]}  at most 5")
        for name, length in (("piecewise", 200), ("short eager", 600), ("long eager", 3000)):
            plain = statistics.median(latency(server, length) for _ in range(5))
            daemon.request(int(200 + 7 * plain))
            time.sleep(0.1)
            timed = statistics.median(latency(server, length) for _ in range(5))
            checks.that(f"{name} steps were timed", daemon.answer()[0]["trace"]["launches"])
            checks.at_most(f"{name} step of {plain:.0f} ms, ms", timed - plain, 5)
