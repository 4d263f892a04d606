"""What a process costs, and confidence intervals."""

import contextlib
import math
import statistics
import time

import psutil

# These are Student's t for 95%, by degrees of freedom. Beyond these the last one is a little too wide.
STUDENT = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23]


def interval(values: list[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% confidence interval."""
    factor = STUDENT[min(len(values) - 2, len(STUDENT) - 1)]
    return statistics.mean(values), factor * statistics.stdev(values) / math.sqrt(len(values))


def cpu_seconds(pid: int) -> float:
    """Returns the time of all the process's threads, to the nanosecond. This is `clock_getcpuclockid`."""
    return time.clock_gettime((~pid << 3) | 2)


def children_cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.children_user + times.children_system)


def megabytes(pid: int) -> float:
    """The resident memory of a process and its children."""
    total = 0
    process = psutil.Process(pid)
    for one in [process, *process.children()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += one.memory_info().rss
    return total / 1e6
