"""What the daemon and the probe add to a workload's step.

The effects are smaller than a machine's drift, and a default period is longer than a run. So the two sides
of a comparison take short turns, and what comes periodically is made to come often, then scaled to its default rate.
"""

import os
import random
import statistics
import time

from .checks import Checks
from .rig import Daemon, Rig, Workload, default_seconds, wait_for
from .usage import interval, megabytes

SCENES: dict[str, dict[str, object]] = {
    "decode": {"workload": "reference.decode", "rows": 8},
    "prefill": {"workload": "reference.prefill"},
    "eager": {"workload": "generate.generate", "name": "small", "rows": 1, "tokens": 2},
}
# By scene: the probe's target in percent, pairs of processes, how many pairs share the GPU, and rounds of turns.
TRIALS = {"decode": (0.3, 8, 2, 24), "prefill": (0.3, 6, 2, 12), "eager": (2.0, 8, 8, 24)}
# In seconds.
TURN, STRETCH, SETTLE = 0.02, 0.6, 0.3
QUICK_INTERVAL, QUICK_PERIOD = 0.2, 1.0
# Each is four stretches: the daemon paused, reading, reading, paused.
QUADS = 12


def report(checks: Checks, name: str, values: list[float], most: float | None = None) -> None:
    mean, half = interval(values)
    if most is None:
        checks.note(name, mean, f"± {half:.2g}")
    else:
        checks.that(name, mean <= most, mean, f"± {half:.2g}  at most {most:g}")


def percent(part: float, whole: float) -> float:
    return 100 * (part / whole - 1)


def take_turns(workloads: list[Workload], rounds: int) -> list[list[float]]:
    """Each workload's mean step in each round."""
    steps: list[list[float]] = [[] for _ in workloads]
    order, shuffler = list(range(len(workloads))), random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for index in order:
            steps[index].append(statistics.mean(workloads[index].ask("turn", seconds=TURN)))
    return steps


def typical(steps: list[float], others: list[float]) -> float:
    return statistics.median(map(percent, steps, others))


def one_batch(rig: Rig, scene: str, plain: list[Workload], probed: list[Workload]) -> list[dict[str, float]]:
    """Slowdowns in percent, for each pair. All take turns on the GPU and on one core."""
    everyone, rounds = plain + probed, TRIALS[scene][3]
    for workload in [workload.send("load", **SCENES[scene]) for workload in everyone]:
        workload.answer()
        os.sched_setaffinity(workload.process.pid, {max(os.sched_getaffinity(0))})
    untraced = take_turns(everyone, rounds // 3)
    settings = {"counters.enabled": "false", "interval": "1s", "probe.period": f"{QUICK_PERIOD:g}s"}
    with Daemon(rig, probed[0].socket, settings) as daemon:
        wait_for("traced kernel", lambda: take_turns(everyone, 1) and daemon.scrape().all("kernel_seconds_total"))
        often = take_turns(everyone, rounds // 2)
    time.sleep(SETTLE)
    between = take_turns(everyone, rounds)
    rig.keep(f"{scene}-steps", {"untraced": untraced, "often": often, "between": between})

    def pair(without: int, with_probe: int) -> dict[str, float]:
        residue = typical(between[with_probe], between[without])
        quick = percent(sum(often[with_probe]), sum(often[without]))
        return {
            "with the probe": residue + (quick - residue) * QUICK_PERIOD / default_seconds("probe.period"),
            "before the first window": typical(untraced[with_probe], untraced[without]),
            "between windows": residue,
            f"with a window every {QUICK_PERIOD:g} s": quick,
            "step, ms": 1e3 * statistics.median(between[without]),
            "probe's memory, MB": megabytes(everyone[with_probe].process.pid) - megabytes(plain[without].process.pid),
        }

    return [pair(index, len(plain) + index) for index in range(len(plain))]


def probe(rig: Rig, checks: Checks, scene: str) -> None:
    target, pairs, together, _ = TRIALS[scene]
    sockets = [rig.path("sock") for _ in range(pairs // together)]
    batches = [[[Workload(rig, has, socket) for _ in range(together)] for has in (False, True)] for socket in sockets]
    for workload in [workload.send("take") for plain, probed in batches for workload in plain + probed]:
        workload.answer()
    results = []
    for plain, probed in batches:
        results += one_batch(rig, scene, plain, probed)
        for workload in plain + probed:
            workload.process.kill()
    targets = {"with the probe": target, "probe's memory, MB": 32}
    for name in results[0]:
        report(checks, name, [result[name] for result in results], targets.get(name))


def stretch(workload: Workload) -> list[float]:
    workload.ask("take")
    time.sleep(STRETCH)
    return list(workload.ask("take")["seconds"])


def quad(daemon: Daemon, workload: Workload) -> dict[str, list[float]]:
    """The order cancels a steady drift. The daemon is paused before and after."""
    paused = stretch(workload)
    daemon.command("resume")
    time.sleep(SETTLE)
    reading = stretch(workload) + stretch(workload)
    daemon.command("pause")
    return {"reading": reading, "paused": paused + stretch(workload)}


def lost_to_a_window(rig: Rig, workload: Workload) -> float:
    """The seconds lost to a default daemon's start and first counter window."""
    before = stretch(workload)
    with Daemon(rig, None, {}) as daemon:
        daemon.until("sm_throughput_ratio")
        during = workload.ask("take")["seconds"]
        usual = statistics.mean(before + stretch(workload))
    return float(sum(during) - len(during) * usual)


def daemon_alone(rig: Rig, checks: Checks) -> None:
    workload = Workload(rig, probe=False)
    for scene in ("decode", "prefill"):
        workload.ask("load", **SCENES[scene])
        with workload.running():
            with Daemon(rig, None, {"counters.enabled": "false", "interval": f"{1e3 * QUICK_INTERVAL:g}ms"}) as daemon:
                daemon.until("sm_active_ratio")
                daemon.command("pause")
                quads = [quad(daemon, workload) for _ in range(QUADS)]
            lost = [lost_to_a_window(rig, workload) for _ in range(3)]
        rig.keep(f"{scene}-alone", {"quads": quads, "lost": lost})
        medians, means = (
            [percent(middle(quad["reading"]), middle(quad["paused"])) for quad in quads]
            for middle in (statistics.median, statistics.mean)
        )
        windows = 100 * statistics.mean(lost) / default_seconds("counters.period")
        scale = QUICK_INTERVAL / default_seconds("interval")
        totals = [median + (mean - median) * scale + windows for median, mean in zip(medians, means, strict=True)]
        report(checks, scene, totals, 0.1)
        report(checks, f"  read every {QUICK_INTERVAL:g} s", means)
        report(checks, "  lost to a counter window, ms", [1e3 * seconds for seconds in lost])
    workload.close()


def delays(rig: Rig, checks: Checks) -> None:
    """The slowest decode step around each trace window, and around each counter window."""
    workload = Workload(rig, probe=True)
    workload.ask("load", **SCENES["decode"])

    def worst() -> float:
        seconds = workload.ask("take")["seconds"]
        return round(1e3 * float(max(seconds) - statistics.median(seconds)), 1)

    with workload.running():
        stretch(workload)
        time.sleep(1)
        checks.note("with no window, ms", worst())
        with Daemon(rig, workload.socket, {"counters.enabled": "false", "probe.period": "1s"}) as daemon:
            daemon.until("kernel_seconds_total")
            checks.at_most("first trace window, ms", worst(), 5)
            later = []
            for _ in range(8):
                time.sleep(1)
                later.append(worst())
            checks.that("later trace windows, ms", max(later) <= 5, max(later), f"{later}  at most 5")
        with Daemon(rig, None, {}) as daemon:
            daemon.until("sm_throughput_ratio")
            time.sleep(0.5)
            checks.at_most("daemon's start and counter window, ms", worst(), 5)
    workload.close()
