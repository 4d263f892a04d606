"""Workloads. Each builder returns a function that runs one step to its end and returns its output."""

from collections.abc import Callable

import torch

Step = Callable[[], torch.Tensor]


def random(*shape: int, scale: float = 1.0) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).mul_(scale)


def stepper(forward: Step, graph: bool, ahead: bool = False) -> Step:
    """With `graph`, the step is one CUDA graph. With `ahead`, the next is launched before this one has ended."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        output = forward()
    torch.cuda.synchronize()
    captured = torch.cuda.CUDAGraph()
    if graph:
        with torch.cuda.graph(captured):
            output = forward()

    ended = torch.cuda.Event()

    def step() -> torch.Tensor:
        if ahead:
            replay_ahead(captured, ended)
            return output
        if graph:
            captured.replay()
        result = output if graph else forward()
        torch.cuda.synchronize()
        return result

    # A graph holds the addresses of the tensors that `forward` keeps alive.
    return step


def replay_ahead(graph: torch.cuda.CUDAGraph, ended: torch.cuda.Event) -> None:
    """Queues a replay behind the one that is running, and waits for the running one."""
    if torch.cuda.current_stream().query():
        graph.replay()
    ended.record()
    graph.replay()
    ended.synchronize()
