"""What the daemon and the probe add to a workload's step.

The effects are smaller than a machine's drift, and a default period is longer than a run. So the two sides
of a comparison take short turns, and what comes periodically is made to come often, then scaled to its default rate.
"""

import os
import random
import statistics
import time
from dataclasses import dataclass

from .checks import Checks
from .daemon import Daemon, default_seconds
from .fixture import Fixture, wait_for
from .usage import interval, megabytes
from .workload import Workload


@dataclass
class Scene:
    load: dict[str, object]
    # The target is in percent.
    probe_target: float
    pairs: int
    # This many pairs share the GPU at once.
    together: int
    rounds: int
    # At its power limit, a GPU's clock swings for seconds after any rest.
    settle_seconds: float = 0.3


DECODE: dict[str, object] = {"workload": "reference.decode", "rows": 8}
SCENES = {
    "decode": Scene(DECODE, 0.3, 8, 2, 24),
    "ahead": Scene(DECODE | {"ahead": True}, 0.3, 6, 2, 24),
    "prefill": Scene({"workload": "reference.prefill"}, 0.3, 6, 2, 20, settle_seconds=3),
    "eager": Scene({"workload": "generate.generate", "name": "small", "rows": 1, "tokens": 2}, 2, 8, 8, 32),
}
# These are for the daemon alone. Each ABBA round is four stretches: the daemon paused, reading, reading, paused.
ABBA_ROUNDS = {"decode": 12, "prefill": 22}
# These are in seconds.
TURN = 0.02
STRETCH = 0.6
RESUME = 0.3
QUICK_PERIOD = 1.0


def report(checks: Checks, name: str, values: list[float], maximum: float | None = None) -> None:
    mean, half = interval(values)
    if maximum is None:
        checks.note(name, mean, f"± {half:.2g}")
    else:
        checks.that(name, mean <= maximum, mean, f"± {half:.2g}  at most {maximum:g}")


def percent(part: float, whole: float) -> float:
    return 100 * (part / whole - 1)


def take_turns(workloads: list[Workload], rounds: int) -> list[list[float]]:
    """Returns each workload's mean step in each round."""
    steps: dict[Workload, list[float]] = {workload: [] for workload in workloads}
    for _ in range(rounds):
        for workload in random.sample(workloads, len(workloads)):
            steps[workload].append(statistics.mean(workload.ask("turn", seconds=TURN)))
    return list(steps.values())


def settle(workloads: list[Workload], seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        take_turns(workloads, 1)


def one_batch(fixture: Fixture, name: str, plain: list[Workload], probed: list[Workload]) -> list[dict[str, float]]:
    """Returns the slowdowns in percent, for each pair. All take turns on the GPU and on one core."""
    everyone = plain + probed
    scene = SCENES[name]
    for workload in [workload.send("load", **scene.load) for workload in everyone]:
        workload.answer()
        os.sched_setaffinity(workload.process.pid, {max(os.sched_getaffinity(0))})
    settings = {"counters.enabled": "false", "interval": "1s", "probe.period": f"{QUICK_PERIOD:g}s"}
    with Daemon(fixture, probed[0].socket, settings) as daemon:
        wait_for("trace", lambda: take_turns(everyone, 1) and daemon.scrape().all("kernel_seconds_total"), pause=0)
        # By then every probe has connected and traced.
        settle(everyone, max(scene.settle_seconds, QUICK_PERIOD))
        often = take_turns(everyone, scene.rounds // 2)
        daemon.process.terminate()
        settle(everyone, 0.3)
        between = take_turns(everyone, scene.rounds)
    fixture.keep(f"{name}-steps", {"often": often, "between": between})

    def pair(without: int, with_probe: int) -> dict[str, float]:
        residue = statistics.median(map(percent, between[with_probe], between[without]))
        quick = percent(sum(often[with_probe]), sum(often[without]))
        return {
            "with the probe": residue + (quick - residue) * QUICK_PERIOD / default_seconds("probe.period"),
            "between windows": residue,
            f"with a window every {QUICK_PERIOD:g} s": quick,
            "step, ms": 1e3 * statistics.median(between[without]),
            "probe's memory, MB": megabytes(everyone[with_probe].process.pid) - megabytes(plain[without].process.pid),
        }

    return [pair(index, len(plain) + index) for index in range(len(plain))]


def probe(fixture: Fixture, checks: Checks, name: str) -> None:
    scene = SCENES[name]
    together = range(scene.together)
    sockets = [fixture.path("sock") for _ in range(scene.pairs // scene.together)]
    batches = [[[Workload(fixture, has, socket) for _ in together] for has in (False, True)] for socket in sockets]
    for workload in [workload.send("take") for plain, probed in batches for workload in plain + probed]:
        workload.answer()
    results = []
    for plain, probed in batches:
        results += one_batch(fixture, name, plain, probed)
        for workload in plain + probed:
            workload.process.kill()
    targets = {"with the probe": scene.probe_target, "probe's memory, MB": 32}
    for key in results[0]:
        report(checks, key, [result[key] for result in results], targets.get(key))


def stretch(workload: Workload) -> list[float]:
    workload.ask("take")
    time.sleep(STRETCH)
    return list(workload.ask("take")["seconds"])


def abba_round(daemon: Daemon, workload: Workload) -> dict[str, list[float]]:
    """The order cancels a steady drift. The daemon is paused before and after."""
    paused = stretch(workload)
    daemon.command("resume")
    time.sleep(RESUME)
    reading = stretch(workload) + stretch(workload)
    daemon.command("pause")
    return {"reading": reading, "paused": paused + stretch(workload)}


def lost_to_a_window(fixture: Fixture, workload: Workload) -> float:
    """The seconds lost to a default daemon's start and first counter window."""
    before = stretch(workload)
    with Daemon(fixture, None, {}) as daemon:
        daemon.until("sm_throughput_ratio")
        during = workload.ask("take")["seconds"]
        usual = statistics.mean(before + stretch(workload))
    return float(sum(during) - len(during) * usual)


def daemon_alone(fixture: Fixture, checks: Checks) -> None:
    workload = Workload(fixture, probe=False)
    for scene, count in ABBA_ROUNDS.items():
        workload.ask("load", **SCENES[scene].load)
        with workload.running():
            with Daemon(fixture, None, {"counters.enabled": "false", "interval": "200ms"}) as daemon:
                daemon.until("sm_active_ratio")
                daemon.command("pause")
                time.sleep(SCENES[scene].settle_seconds)
                rounds = [abba_round(daemon, workload) for _ in range(count)]
            lost = [lost_to_a_window(fixture, workload) for _ in range(3)]
        fixture.keep(f"{scene}-alone", {"rounds": rounds, "lost": lost})
        # Reading at the default rate costs no more than this, so it is not scaled back.
        reading = [percent(statistics.mean(turns["reading"]), statistics.mean(turns["paused"])) for turns in rounds]
        windows = 100 * statistics.mean(lost) / default_seconds("counters.period")
        report(checks, scene, [slowdown + windows for slowdown in reading], 0.1)
        report(checks, "  lost to a counter window, ms", [1e3 * seconds for seconds in lost])
    workload.close()


def delays(fixture: Fixture, checks: Checks) -> None:
    """The slowest decode step around each trace window, and around each counter window."""
    workload = Workload(fixture, probe=True)
    workload.ask("load", **DECODE)

    def worst() -> float:
        seconds = workload.ask("take")["seconds"]
        return round(1e3 * float(max(seconds) - statistics.median(seconds)), 1)

    with workload.running():
        stretch(workload)
        time.sleep(1)
        checks.note("with no window, ms", worst())
        with Daemon(fixture, workload.socket, {"counters.enabled": "false", "probe.period": "1s"}) as daemon:
            daemon.until("kernel_seconds_total")
            checks.at_most("first trace window, ms", worst(), 5)
            later = []
            for _ in range(8):
                time.sleep(1)
                later.append(worst())
            checks.that("later trace windows, ms", max(later) <= 5, max(later), f"{later}  at most 5")
        with Daemon(fixture, None, {}) as daemon:
            daemon.until("sm_throughput_ratio")
            time.sleep(0.5)
            checks.at_most("daemon's start and counter window, ms", worst(), 5)
    workload.close()
