"""The daemon's cost with many GPUs and over a long time. These parts need no GPU."""

import gzip
import http.client
import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .checks import Checks
from .daemon import Daemon, events
from .fixture import ROOT, Fixture
from .usage import megabytes

SCRAPES = 1000
WEEK = 7 * 86400


@dataclass
class Scrapes:
    median_ms: float
    p99_ms: float
    # `/healthz` does no work, so its time is what the machine itself adds.
    floor_p99_ms: float
    memory_mb: float
    series_per_gpu: float


def time_request(connection: http.client.HTTPConnection, path: str) -> float:
    # Two of these pauses bring a new snapshot, so that a scrape is rendered and not taken from the cache.
    time.sleep(0.1)
    start = time.perf_counter()
    connection.request("GET", path)
    connection.getresponse().read()
    return 1e3 * (time.perf_counter() - start)


def p99(times: list[float]) -> float:
    return statistics.quantiles(times, n=100)[98]


def time_scrapes(fixture: Fixture, gpus: int) -> Scrapes:
    with Daemon(fixture, None, {}, command=["demo", "--gpus", str(gpus)]) as daemon:
        time.sleep(5)
        connection = http.client.HTTPConnection(daemon.address)
        times = []
        floor = []
        for _ in range(SCRAPES):
            floor.append(time_request(connection, "/healthz"))
            times.append(time_request(connection, "/metrics"))
        series = len(daemon.scrape().series) / gpus
        return Scrapes(statistics.median(times), p99(times), p99(floor), megabytes(daemon.process.pid), series)


def scrapes(fixture: Fixture, checks: Checks) -> None:
    few = time_scrapes(fixture, 8)
    many = time_scrapes(fixture, 80)
    checks.note("8 GPUs: scrape at p99, ms", few.p99_ms)
    checks.note("8 GPUs: /healthz at p99, ms", few.floor_p99_ms)
    checks.at_most("series per GPU", max(few.series_per_gpu, many.series_per_gpu), 400)
    for name, with_few, with_many in [
        ("median scrape, ms", few.median_ms, many.median_ms),
        ("scrape at p99, ms", few.p99_ms, many.p99_ms),
        ("memory, MB", few.memory_mb, many.memory_mb),
    ]:
        checks.note(f"8 GPUs: {name}", with_few, f"{with_many:.4g} with 80")
        checks.at_most("  80 over 8", with_many / with_few, 12)


def week_of_samples() -> Iterator[Any]:
    """A real recording's samples at the default periods, with a new pod and new kernels every ten minutes."""
    source = ROOT / "recordings/decode-8.jsonl.gz"
    with gzip.open(source) as lines:
        header = json.loads(lines.readline())
    inventory, reading, trace, counters = (
        events(source, kind)[-1] for kind in ("inventory", "reading", "trace", "counters")
    )
    trace["window"]["launches"] = trace["window"]["launches"][:416]
    names = [kernel["name"] for kernel in trace["window"]["kernels"]]
    yield header | {"periods": header["periods"] | {"interval": 5, "probe": 30, "counters": 120}}
    yield {"at": 0, "event": {"inventory": inventory}}
    for at in range(0, WEEK, 5):
        pod = {"namespace": "serving", "name": f"pod-{at // 600}", "workload": "model"}
        yield {
            "at": at,
            "event": {"pods": {"holders": [{"device": reading["device"], "pod": pod, "container": "main"}]}},
        }
        yield {"at": at, "event": {"reading": reading | {"seconds": 5}}}
        if at % 30 == 0:
            trace["from"]["connection"] = at // 600
            for kernel, name in zip(trace["window"]["kernels"], names, strict=True):
                kernel["name"] = f"{name}_{at // 600}"
            yield {"at": at, "event": {"trace": trace}}
        if at % 120 == 0:
            yield {"at": at, "event": {"counters": counters}}


def week(fixture: Fixture, checks: Checks) -> None:
    path = fixture.path("jsonl")
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in week_of_samples())
    by_day: dict[int, float] = {}
    with Daemon(fixture, None, {}, command=["serve", "--replay", str(path), "--speed", "30000", "--once"]) as daemon:
        while "the recording has ended" not in daemon.log.read_text():
            played = daemon.scrape().get("sampled_seconds_total", source="nvml") or 0
            by_day[min(6, int(played // 86400))] = round(megabytes(daemon.process.pid), 1)
            time.sleep(0.2)
    checks.note("memory at the end of each day, MB", list(by_day.values()))
    checks.at_most("growth after the first day, MB", by_day[6] - by_day[0], 1)
