"""What a serving process may do while the probe is tracing it."""

import gc
import multiprocessing
import os
import subprocess
import time

import torch

from . import Step, reference
from .graphs import KEPT
from .worker import digest


def fork_and_spawn(step: Step, seconds: float) -> list[int | None]:
    """The distinct exit codes of the children."""
    codes: set[int | None] = set()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        step()
        forked = multiprocessing.get_context("fork").Process(target=os.getpid)
        forked.start()
        forked.join(10)
        codes |= {forked.exitcode, subprocess.run(["true"]).returncode}
    return list(codes)


def capture_sizes(step: Step, sizes: list[int], rounds: int) -> list[str]:
    """Captures a graph of each size, runs and destroys them all, and starts over."""
    digests = []
    for _ in range(rounds):
        graphs = [reference.decode(rows, layers=16) for rows in sizes]
        digests += [digest(graph()) for graph in graphs]
        step()
    return digests


def profile(step: Step, steps: int = 5) -> dict[str, float]:
    """Returns the kernels that torch.profiler sees."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(steps):
            step()
    kernels = [event for event in profiler.events() if "nvjet" in event.name]
    return {"kernels": len(kernels), "microseconds": sum(event.device_time for event in kernels)}


def for_nsight(step: Step) -> None:
    """Runs one step between the marks that `ncu --profile-from-start off` waits for."""
    torch.cuda.profiler.start()
    step()
    torch.cuda.profiler.stop()


def update_graph(step: Step) -> str:
    """Updates the graph of `graphs.updatable` in place, and returns the digest of its new output."""
    from cuda.bindings import runtime

    running, other, source = KEPT["updatable"]
    runtime.cudaGraphExecUpdate(running.raw_cuda_graph_exec(), other.raw_cuda_graph())
    return digest(source * 3)


def fill_memory(step: Step) -> float:
    """Takes all of the GPU's memory that can be had, and returns the MiB that are left."""
    from cuda.bindings import runtime

    KEPT["memory"] = []
    for shift in range(36, 19, -1):
        while (allocated := runtime.cudaMalloc(1 << shift))[0] == 0:
            KEPT["memory"].append(allocated[1])
    runtime.cudaGetLastError()
    return float(torch.cuda.mem_get_info()[0] / 2**20)


def free_memory(step: Step) -> None:
    from cuda.bindings import runtime

    for address in KEPT.pop("memory"):
        runtime.cudaFree(address)


def count_wrong_sums(step: Step, steps: int) -> int:
    return sum(bool((step() != 3).any()) for _ in range(steps))


def leave_group(step: Step) -> bool:
    del KEPT["all_reduce"]
    gc.collect()
    torch.distributed.destroy_process_group()
    return True
