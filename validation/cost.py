"""The daemon's CPU time and memory, beside other exporters."""

import contextlib
import http.client
import itertools
import random
import socket
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from .checks import Checks
from .daemon import Daemon, default_seconds
from .fixture import Fixture, wait_for
from .slowdown import DECODE
from .usage import children_cpu_seconds, cpu_seconds, interval, megabytes
from .workload import Workload

# What a daemon pays for energy depends on the moment of its start, and stays. So several run, started apart.
BARE_DAEMONS = 6
# This covers two cycles of the daemon's slow queries.
ROUNDS = 12
INTERVAL = default_seconds("interval")


@dataclass
class Reader:
    process: subprocess.Popen[bytes]
    connection: http.client.HTTPConnection | None = None

    def scrape(self) -> None:
        """As Prometheus does: compressed, on a connection that is kept."""
        if self.connection:
            self.connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
            self.connection.getresponse().read()


def reader(daemon: Daemon) -> Reader:
    return Reader(daemon.process, http.client.HTTPConnection(daemon.address))


def start_apart() -> None:
    """A call into the driver spins while another process's is served, so no two readers share a moment."""
    time.sleep(random.uniform(0.2, 0.3))


def start_bare(fixture: Fixture) -> Reader:
    start_apart()
    return reader(Daemon(fixture, None, {"counters.enabled": "false", "probe.enabled": "false"}))


def start_nvitop(fixture: Fixture) -> Reader:
    start_apart()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind-address", "127.0.0.1", "--port", str(port), "--interval", f"{INTERVAL:g}", "--hostname", "node"]
    process = fixture.start([sys.executable, "-m", "nvitop_exporter", *options], fixture.path("log"))
    return Reader(process, http.client.HTTPConnection("127.0.0.1", port))


def start_dmon(fixture: Fixture) -> Reader:
    start_apart()
    command = ["nvidia-smi", "dmon", "-d", f"{INTERVAL:g}"]
    return Reader(fixture.start(command, fixture.path("log"), stdout=subprocess.DEVNULL))


def shares_of_a_core(readers: list[Reader]) -> list[list[float]]:
    """Returns percentages for each reader and round."""
    marks = [[cpu_seconds(one.process.pid) for one in readers]]
    end = time.monotonic()
    for _ in range(ROUNDS):
        for one in readers:
            one.scrape()
        end += INTERVAL
        time.sleep(end - time.monotonic())
        marks.append([cpu_seconds(one.process.pid) for one in readers])
    return [[100 * (b - a) / INTERVAL for a, b in itertools.pairwise(own)] for own in zip(*marks, strict=True)]


def first_window(daemon: Daemon) -> tuple[float, float]:
    """The peak memory of daemon and child, and the child's CPU time."""
    sizes = []

    def ended() -> float:
        sizes.append(megabytes(daemon.process.pid))
        return children_cpu_seconds(daemon.process.pid)

    cpu = wait_for("counter window", ended, pause=0.02)
    return max(sizes), cpu


def windows(fixture: Fixture, checks: Checks, name: str, probe: Workload | None) -> float:
    """The mean CPU time of a child. With a probe, it takes counters by role too."""
    runs = []
    for _ in range(3):
        with Daemon(fixture, probe.socket if probe else None, {}) as daemon:
            runs.append(first_window(daemon))
    mean, half = interval([cpu for _, cpu in runs])
    checks.note(f"{name}, CPU seconds", mean, f"± {half:.2g}")
    checks.at_most(f"{name}, peak MB", max(peak for peak, _ in runs), 300)
    return mean


def cost(fixture: Fixture, checks: Checks) -> None:
    """All read the GPU once an interval, and the exporters are scraped as often."""
    workload = Workload(fixture, probe=True)
    workload.ask("load", **DECODE)
    with workload.running():
        window = windows(fixture, checks, "a window", None)
        with_roles = windows(fixture, checks, "with roles", workload)
        with Daemon(fixture, workload.socket, {}) as daemon, contextlib.ExitStack() as ending:
            first_window(daemon)
            time.sleep(INTERVAL - (time.monotonic() - daemon.started) % INTERVAL)
            bare = [start_bare(fixture) for _ in range(BARE_DAEMONS)]
            others = {"everything on": reader(daemon), "dmon": start_dmon(fixture), "nvitop": start_nvitop(fixture)}
            for one in [*bare, others["dmon"], others["nvitop"]]:
                ending.callback(one.process.terminate)
            time.sleep(INTERVAL)
            rounds = shares_of_a_core([*others.values(), *bare])
            sizes = {name: megabytes(one.process.pid) for name, one in (others | {"NVML alone": bare[0]}).items()}
    fixture.keep("cost", rounds)
    shares = dict(zip(others, rounds, strict=False))
    shares["NVML alone"] = [statistics.mean(own) for own in rounds[len(others) :]]
    means = {name: statistics.mean(values) for name, values in shares.items()}
    for name, values in shares.items():
        checks.note(f"{name}: % of a core", means[name], f"± {interval(values)[1]:.2g}, {sizes[name]:.1f} MB")
    checks.at_most("NVML alone over nvitop-exporter, CPU", means["NVML alone"] / means["nvitop"], 0.2)
    checks.note("NVML alone, MB", sizes["NVML alone"])
    period = default_seconds("counters.period")
    role_period = default_seconds("counters.role_period")
    children = 100 * (window / period + (with_roles - window) / role_period)
    checks.at_most("daemon and child, % of a core", means["everything on"] + children, 1)
    workload.close()
