"""The default probe beside the engine's own count, a plain server's tokens, and the CUPTI tracer."""

import collections
import contextlib
import gzip
import json
import random
import statistics
import time
from itertools import chain
from pathlib import Path
from typing import Any

from ..checks import Checks, show
from ..daemon import OFTEN, Daemon, FakeDaemon, explain
from ..fixture import Fixture, wait_for
from ..views import check_all_views
from . import traffic
from .server import Server

# Each kind of traffic has its seconds, and the phases in which the tracers' views are compared. CUPTI slows
# the host, so in chat its server runs larger batches and another mix of the two phases.
SCENES: dict[str, tuple[traffic.Traffic, float, list[str]]] = {
    "decode": (traffic.long_decode, 2, ["decode"]),
    "prefill": (traffic.prefill, 1.5, ["prefill"]),
    "chat": (traffic.chat, 0, ["decode", "prefill"]),
}
# In these, both servers run the same steps, so the kernels' times can be compared.
TIMED_SCENES = ["decode", "prefill"]
TRACERS = ["probe", "cupti"]
DENSE_ROLES = ["qkv", "o_proj", "gate_up", "down"]
COMPUTED = ["sm_coverage", "theoretical_occupancy", "fragment_fill", "fragment_fill_m64", "wave_efficiency", "l2_fit"]
TOP_SHARE = 0.9
WITHIN_MICROSECONDS = 1.5
WITHIN_SHARE = 0.05

Durations = dict[str, list[float]]


def settled_count(daemon: Daemon, expected: float) -> float:
    """Returns the steps counted, once a report has come that was made after the traffic stopped."""
    time.sleep(1)
    with contextlib.suppress(TimeoutError):
        wait_for("last report", lambda: (daemon.scrape().get("counted_steps_total") or 0) >= expected, 2.5)
    return daemon.scrape().get("counted_steps_total") or 0


def record(fixture: Fixture, checks: Checks, server: Server, scene: str, suffix: str = "") -> None:
    requests, seconds, _ = SCENES[scene]
    # The first requests compile kernels and fill the prefix cache.
    (traffic.mixed if scene == "chat" else requests)(server, 10_000)
    # In chat a report needs many steps, so that most kinds lie between timed ones.
    settings = OFTEN | ({"probe.period": "2s", "probe.window": "400ms"} if scene == "chat" else {})
    name = f"{server.model}-{scene}-{server.group}{suffix}"
    with Daemon(fixture, server.socket, settings, record=name) as daemon:
        wait_for("probe", lambda: daemon.scrape().get("source_up", source="probe"))
        before = server.steps()
        traffic.repeat(requests, server, seconds, first_seed=20_000)
        if server.group == "probe":
            engine = server.steps() - before
            counted = settled_count(daemon, engine)
            checks.that(f"{scene}: steps counted", abs(counted - engine) <= 0.01 * engine, counted, f"{engine:g} ± 1%")


def timed_launches(line: str) -> list[tuple[Any, float]]:
    """Returns the kernel and the microseconds of each launch that a line of a recording has timed."""
    event = json.loads(line).get("event", {})
    if "trace" in event:
        kernels, launches = (event["trace"]["window"][key] for key in ("kernels", "launches"))
    elif "steps" in event:
        report = event["steps"]["report"]
        kernels = report["kernels"]
        launches = [launch for kind in report["kinds"] for step in kind.get("timed", []) for launch in step]
    else:
        return []
    return [(kernels[kernel], nanoseconds / 1e3) for kernel, _, nanoseconds, _ in launches]


def durations(recording: Path) -> Durations:
    """Returns the microseconds of each launch, by its kernel's name, grid and shape."""
    found: Durations = collections.defaultdict(list)
    with gzip.open(recording, "rt") as lines:
        for k, microseconds in chain.from_iterable(map(timed_launches, lines)):
            found[json.dumps([k["name"], k["grid"], k.get("gemm"), k.get("tensor_maps")])].append(microseconds)
    return found


def with_whole_batches(fixture: Fixture, recording: Path) -> Path:
    """Returns a copy without the windows and reports that timed a step of fewer rows.

    The requests of a batch join it one by one. Two such steps among a tracer's few dozen move its fill by 0.04.
    """
    copy = fixture.path("jsonl.gz")
    with gzip.open(recording, "rt") as lines, gzip.open(copy, "wt") as kept:
        for line in lines:
            gemms = (kernel["gemm"] for kernel, _ in timed_launches(line) if kernel.get("gemm"))
            if all(gemm["n"] >= traffic.LONG_DECODE_ROWS for gemm in gemms):
                kept.write(line)
    return copy


def tolerance(microseconds: float) -> float:
    return round(max(WITHIN_MICROSECONDS, WITHIN_SHARE * microseconds), 1)


def compare_times(checks: Checks, scene: str, ours: list[Durations], reference: list[Durations]) -> None:
    """Each tracer has the durations of one or more processes, which count alike."""
    totals: collections.Counter[str] = collections.Counter()
    for process in reference:
        totals.update({key: sum(times) for key, times in process.items()})
    left = TOP_SHARE * totals.total()
    for key, total in totals.most_common():
        got, expected = ([statistics.mean(each[key]) for each in side if key in each] for side in (ours, reference))
        mean = statistics.mean(expected)
        within = tolerance(mean)
        checks.near(f"{scene}: {json.loads(key)[0][:24]}, µs", statistics.mean(got) if got else None, mean, within)
        if max(expected) - min(expected) > within:
            checks.note("  by process", [round(x, 1) for x in got], f"{[round(x, 1) for x in expected]} with CUPTI")
        if (left := left - total) <= 0:
            break


def compare_views(checks: Checks, title: str, ours: Any, reference: Any, phase: str) -> None:
    """Where the CUPTI tracer lacks a view for experts, or for attention in a prefill, the dense GEMMs' are compared."""
    for view in COMPUTED:
        if view in reference["views"] and (view, phase) != ("fragment_fill", "prefill"):
            checks.near(f"{title}: {view}", ours["views"].get(view), reference["views"][view], 0.02)
            continue
        for role in (role for role in DENSE_ROLES if role in reference["roles"]):
            got, expected = (side["roles"][role]["views"].get(view) for side in (ours, reference))
            checks.near(f"{title}: {view} of {role}", got, expected, 0.02)
    for name, got, expected in (
        ("rows", ours["rows"], reference["rows"]),
        ("kernel_gap", ours["views"].get("kernel_gap"), reference["views"].get("kernel_gap")),
    ):
        checks.note(f"{title}: {name}", got, f"{show(expected)} with CUPTI")


def beside_cupti(fixture: Fixture, checks: Checks, model: str) -> None:
    """Compares the recordings that `record` has made with the two tracers."""
    for scene, (_, _, phases) in SCENES.items():
        names = [f"{model}-{scene}-{group}" for group in TRACERS]
        if scene in TIMED_SCENES:
            processes = (sorted(fixture.out.glob(f"{name}*.jsonl.gz")) for name in names)
            compare_times(checks, scene, *(list(map(durations, recordings)) for recordings in processes))
        pair = [fixture.out / f"{name}.jsonl.gz" for name in names]
        if scene == "decode":
            pair = [with_whole_batches(fixture, recording) for recording in pair]
        ours, reference = (explain(fixture, recording)["phases"] for recording in pair)
        for phase in phases:
            title = scene if scene == phase else f"{scene}, {phase}"
            compare_views(checks, title, ours[phase], reference[phase], phase)


def all_views(fixture: Fixture, checks: Checks, probe: Server) -> None:
    """Checks one scrape with every source on, counters by role included."""
    settings = OFTEN | {"counters.enabled": "true", "counters.period": "3s", "counters.window": "300ms"}
    with Daemon(
        fixture, probe.socket, settings | {"counters.role_period": "2s"}, record=f"{probe.model}-all-views"
    ) as daemon:

        def has_roles() -> bool:
            probe.complete([[5] * 64] * 9, 200)
            return bool(daemon.scrape().all("role_dram_bandwidth_ratio"))

        # The first window can come before the probe. The counters then rest, whatever their period, for up to
        # 13.5 times as long as it held them.
        found = wait_for("counters by role", has_roles, 45, 0)
        checks.that("counters by role", found)
        check_all_views(checks, daemon.scrape())


def answers(server: Server, seed: int = 0) -> list[Any]:
    """The prompts take a piecewise graph and no graph, and their decoding a whole graph."""
    prompts = [traffic.prompt(random.Random(seed + length), length) for length in (200, 1500)]
    return [server.complete([prompt], 32, logprobs=1)["choices"][0]["logprobs"] for prompt in prompts]


def same_tokens(checks: Checks, probe: Server, expected: list[Any]) -> None:
    """The probe first sees the same kinds of step, and then times every step of the answers."""
    with FakeDaemon(probe.socket) as daemon:
        answers(probe, seed=1)
        daemon.request(1000)
        time.sleep(0.1)
        got = answers(probe)
        launches = daemon.answer()[0]["trace"]["launches"]
    checks.that("tokens and their probabilities", got == expected)
    checks.at_least("kernels timed meanwhile", len(launches), 10_000)
