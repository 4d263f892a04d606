"""Graphs that a clone could get wrong."""

import os
from typing import Any

import torch
import torch.distributed as dist

from . import Step, random, stepper

# This holds the graphs and tensors that a hazard reaches for.
KEPT: dict[str, Any] = {}


def branches() -> Step:
    """Four streams each spin and then multiply, and the first adds their results up."""
    torch.manual_seed(0)
    tokens = random(8, 1024)
    weights = [random(1024, 1024, scale=0.03) for _ in range(4)]
    streams = [torch.cuda.Stream() for _ in weights]

    def forward() -> torch.Tensor:
        main = torch.cuda.current_stream()
        shared = tokens + 1
        parts = []
        for stream, weight in zip(streams, weights, strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                torch.cuda._sleep(200_000)
                parts.append(shared @ weight)
        for stream in streams:
            main.wait_stream(stream)
        return torch.stack(parts).sum(0)

    return stepper(forward, graph=True)


def updatable() -> Step:
    """A graph that multiplies by 2, and a second one with which it can be updated to multiply by 3."""
    source = torch.arange(1024.0, device="cuda")
    output = torch.mul(source, 1)
    graphs = [torch.cuda.CUDAGraph(keep_graph=True) for _ in range(2)]
    for factor, graph in enumerate(graphs, 2):
        with torch.cuda.graph(graph):
            torch.mul(source, factor, out=output)
    KEPT["updatable"] = [*graphs, source]

    def step() -> torch.Tensor:
        output.zero_()
        graphs[0].replay()
        torch.cuda.synchronize()
        return output

    return step


def all_reduce(rank: int, meeting_file: str) -> Step:
    """Two ranks on one GPU, which NCCL takes for two hosts and joins over loopback. Each sum is 3."""
    os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", GLOO_SOCKET_IFNAME="lo")
    store = dist.FileStore(meeting_file, 2)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=2, device_id=torch.device("cuda:0"))
    values = torch.empty(4096, device="cuda")

    def forward() -> torch.Tensor:
        dist.all_reduce(values.fill_(rank + 1))
        return values + 0

    # The step is reached by name, so that dropping it from `KEPT` destroys its graph.
    KEPT["all_reduce"] = stepper(forward, graph=True)
    return lambda: KEPT["all_reduce"]()
