"""Causes each kind of stall under a running server, and checks that the product names it.

Each part takes about a minute or less once its server is ready. `ranks` is for vLLM.
"""

import functools
import json
import os
import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..checks import Checks, run
from ..daemon import Daemon, explain
from ..fixture import ROOT, Fixture, wait_for
from . import stall_plugin, traffic
from .server import ENGINE, ONE_GPU, Server

MODEL = "llama-short"
ROWS = 9
TOKENS = 600
QUIET_SECONDS = 60
NAMED = 0.9
# A host that runs ahead of its GPU hides the turns of a single loop.
LOOPS = 4
SETTINGS = {"interval": "500ms", "counters.enabled": "false"}
# A slow step's cause is settled within three logs.
SETTLE_SECONDS = 1.8


def environment(fixture: Fixture) -> dict[str, str]:
    """With these variables, a server's first rank stalls on order."""
    folder = fixture.path("plugin")
    stall_plugin.install(folder)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT), str(folder)]))}


def decode(server: Server, tokens: int = TOKENS) -> float:
    """Returns the time that one batch took."""
    start = time.monotonic()
    server.complete([traffic.prompt(random.Random(row), 64) for row in range(ROWS)], tokens)
    return time.monotonic() - start


def stall(server: Server, order: str, tokens: int = TOKENS) -> Any:
    """Stalls one step of a batch, and returns what the plugin measured."""
    folder = stall_plugin.folder_of(server.socket)
    stall_plugin.give(folder, order)
    decode(server, tokens)
    return json.loads((folder / order).read_text())


@contextmanager
def watched(fixture: Fixture, server: Server, scene: str, period: str = "30s") -> Iterator[Daemon]:
    settings = SETTINGS | {"probe.period": period}
    with Daemon(fixture, server.socket, settings, record=f"{server.name}-{scene}") as daemon:
        daemon.until("slow_steps_total")
        yield daemon


def by_cause(daemon: Daemon, name: str) -> dict[str, float]:
    time.sleep(SETTLE_SECONDS)
    return {series.labels["cause"]: series.value for series in daemon.scrape().all(name)}


def check_named(checks: Checks, daemon: Daemon, cause: str, cause_it: Callable[[], float], detail: str = "") -> None:
    """`cause_it` returns the time that it cost, by a clock of its own."""
    before = by_cause(daemon, "slow_step_seconds_total")
    lost = cause_it()
    after = by_cause(daemon, "slow_step_seconds_total")
    named = {key: round(after[key] - before[key], 3) for key in after if after[key] > before[key]}
    checks.note(f"{cause}: seconds lost", lost, named)
    checks.at_least(f"{cause}: share named", named.get(cause, 0) / lost, NAMED)
    checks.at_most(f"{cause}: and not overstated", named.get(cause, 0) / lost, 1.25)
    if detail:
        details = [step["detail"] or "" for step in daemon.report()["slow_steps"] if step["cause"] == cause]
        checks.that(f"{cause}: detail", any(detail in one for one in details), "", details[:3])


def starve(fixture: Fixture, server: Server) -> float:
    thread = stall(server, "nothing", 60)["thread"]
    cpus = os.sched_getaffinity(thread)
    os.sched_setaffinity(thread, {max(cpus)})
    usual = decode(server)
    loops = [fixture.start([sys.executable, "-c", "while True: pass"], fixture.path("log")) for _ in range(LOOPS)]
    for loop in loops:
        os.sched_setaffinity(loop.pid, {max(cpus)})
    starved = decode(server)
    for loop in loops:
        loop.kill()
    os.sched_setaffinity(thread, cpus)
    return starved - usual


def causes(fixture: Fixture, checks: Checks, server: Server) -> None:
    with checks.section(f"Causes, under {ENGINE}"), watched(fixture, server, "causes", "2s") as daemon:
        traffic.chat(server, 1, 12, 3, temperature=0.7, top_p=0.9)
        decode(server)
        checks.note("the first requests lost", "", by_cause(daemon, "slow_step_seconds_total"))
        check_named(checks, daemon, "compile", lambda: stall(server, "compile", 60)["seconds"], "add_constant")
        check_named(checks, daemon, "gc", lambda: stall(server, "collect", 60)["seconds"])
        check_named(checks, daemon, "host", lambda: stall(server, "sleep", 60)["seconds"], "sleep")
        checks.note("Linux counts waits for a CPU", Path("/proc/self/schedstat").exists())
        check_named(checks, daemon, "cpu_wait", lambda: starve(fixture, server))
    with checks.section("A stall stays out of the step time"):
        times = []
        for order in ("nothing", "sleep"):
            with watched(fixture, server, f"decode-{order}", "1s") as daemon:
                stall(server, order)
                time.sleep(SETTLE_SECONDS)
            times.append(explain(fixture, daemon.recording)["phases"]["decode"]["step_seconds"])
        checks.near("with 2 s over without", times[1] / times[0], 1, 0.1)


def check_quiet(fixture: Fixture, checks: Checks, server: Server, scene: str, send: Callable[[], None]) -> None:
    with checks.section(f"A minute of {scene}"), watched(fixture, server, f"quiet-{scene}") as daemon:
        send()
        slow = by_cause(daemon, "slow_steps_total")
        steps = sum(series.value for series in daemon.scrape().all("step_duration_seconds_count"))
        checks.note("steps", steps, {cause: count for cause, count in slow.items() if count})
        checks.at_most("share called slow", sum(slow.values()) / steps, 0.002)


def quiet_decode(fixture: Fixture, checks: Checks, server: Server) -> None:
    def batch(server: Server, _seed: int) -> None:
        decode(server)

    decode(server, 8)
    check_quiet(fixture, checks, server, "decode", lambda: traffic.repeat(batch, server, QUIET_SECONDS))


def quiet_chat(fixture: Fixture, checks: Checks, server: Server) -> None:
    traffic.chat(server, 100, 48, 3)
    check_quiet(fixture, checks, server, "chat", lambda: traffic.chat(server, 2, 48, QUIET_SECONDS))


def stuck(fixture: Fixture, checks: Checks, server: Server) -> None:
    # The daemon has its default interval.
    with checks.section("A kernel that spins"), Daemon(fixture, server.socket, {}, f"{server.name}-stuck") as daemon:
        daemon.until("slow_steps_total")

        def state() -> object:
            return (daemon.report()["verdict"] or {}).get("state")

        with ThreadPoolExecutor() as pool:
            start, spinning = time.monotonic(), pool.submit(stall, server, "spin", 60)
            wait_for("verdict", lambda: state() == "stuck", stall_plugin.SPIN_SECONDS, 0.5)
            checks.at_most("seconds until stuck", time.monotonic() - start, 30)
            found = daemon.report()["stuck"]
            checks.that("waits for the GPU", found["waits_for"] == "gpu", "", found)
            spinning.result()
        checks.note("seconds that it spun", time.monotonic() - start)
        checks.that("the verdict clears", wait_for("other verdict", lambda: state() != "stuck", 10), state())


def ranks(fixture: Fixture, checks: Checks, server: Server) -> None:
    with checks.section("One rank of two stops for a second"), watched(fixture, server, "stopped", "2s") as daemon:
        process = stall(server, "nothing", 2 * stall_plugin.STEPS_BEFORE)["process"]

        def stop() -> float:
            with ThreadPoolExecutor() as pool:
                pool.submit(decode, server, 200)
                time.sleep(0.4)
                os.kill(process, signal.SIGSTOP)
                time.sleep(1)
                os.kill(process, signal.SIGCONT)
            time.sleep(SETTLE_SECONDS)
            return 1

        check_named(checks, daemon, "other_rank", stop, "rank 0")


@functools.cache
def started(fixture: Fixture, two_ranks: bool) -> Server:
    options = [*ONE_GPU, "-tp=2"] if two_ranks else []
    server = Server(fixture, MODEL, "probe", 2, options, f"{ENGINE}-{1 + two_ranks}-ranks", environment(fixture))
    server.await_ready()
    return server


def part(check: Callable[[Fixture, Checks, Server], None]) -> Callable[[Fixture, Checks], None]:
    return lambda fixture, checks: check(fixture, checks, started(fixture, check is ranks))


if __name__ == "__main__":
    run(__doc__, {check.__name__: part(check) for check in (causes, quiet_decode, quiet_chat, stuck, ranks)})
