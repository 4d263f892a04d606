"""The daemon's CPU time and memory, beside other exporters."""

import socket
import statistics
import subprocess
import sys
import time
import urllib.request

from .checks import Checks
from .rig import Daemon, Rig, Workload, default_seconds, wait_for
from .slowdown import SCENES
from .usage import children_cpu_seconds, cpu_seconds, interval, megabytes


def start_nvitop(rig: Rig) -> tuple[int, str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind-address", "127.0.0.1", "--port", str(port), "--interval", "5", "--hostname", "node"]
    process = rig.start([sys.executable, "-m", "nvitop_exporter", *options], rig.path("log"))
    return process.pid, f"http://127.0.0.1:{port}/metrics"


def cost(rig: Rig, checks: Checks) -> None:
    """All read the GPU every 5 s, and the exporters are scraped as often."""
    workload = Workload(rig, probe=True)
    nvitop, nvitop_url = start_nvitop(rig)
    dmon = rig.start(["nvidia-smi", "dmon", "-d", "5"], rig.path("log"), stdout=subprocess.DEVNULL).pid
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    workload.ask("load", **SCENES["decode"])
    with workload.running(), Daemon(rig, None, {"counters.enabled": "false", "probe.enabled": "false"}) as bare:
        with Daemon(rig, None, {}) as daemon:
            peak, window_cpu = first_windows(daemon)
        with Daemon(rig, workload.socket, {}) as full:
            role_peak, both_cpu = first_windows(full)
            pids = {"nvml": bare.process.pid, "full": full.process.pid, "nvitop": nvitop, "dmon": dmon}
            shares: dict[str, list[float]] = {name: [] for name in pids}
            for _ in range(12):
                start = {name: cpu_seconds(pid) for name, pid in pids.items()}
                bare.fetch("/metrics"), full.fetch("/metrics"), opener.open(nvitop_url).read()
                time.sleep(5)
                for name, pid in pids.items():
                    shares[name].append(100 * (cpu_seconds(pid) - start[name]) / 5)
            for name, pid in pids.items():
                mean, half = interval(shares[name])
                checks.note(f"{name}: % of a core", mean, f"± {half:.2g}, {megabytes(pid):.1f} MB")
        mean_of = {name: statistics.mean(values) for name, values in shares.items()}
        checks.at_most("NVML alone over nvitop-exporter, CPU", mean_of["nvml"] / mean_of["nvitop"], 0.2)
        checks.at_most("NVML alone, MB", megabytes(bare.process.pid), 25)
    checks.note("a counter window, CPU seconds", window_cpu, f"{both_cpu:.2f} with a role window")
    period, role_period = default_seconds("counters.period"), default_seconds("counters.role_period")
    children = 100 * (window_cpu / period + (both_cpu - window_cpu) / role_period)
    checks.at_most("everything on, % of a core", mean_of["full"] + children, 1)
    checks.note("peak in a counter window, MB", peak)
    checks.at_most("peak in a role window, MB", role_peak, 300)
    workload.close()


def first_windows(daemon: Daemon) -> tuple[float, float]:
    """The peak memory of daemon and child, and the child's CPU time."""
    sizes = []

    def ended() -> float:
        sizes.append(megabytes(daemon.process.pid))
        return children_cpu_seconds(daemon.process.pid)

    cpu = wait_for("counter window", ended, pause=0.02)
    return max(sizes), cpu
