"""A serving process that takes commands: one JSON line in on standard input, one out.

A command is `[name, arguments]`. Between commands the current workload runs in a loop.
"""

import hashlib
import importlib
import json
import os
import queue
import sys
import threading
import time
from typing import Any

import torch

from . import Step


def digest(output: torch.Tensor) -> str:
    return hashlib.sha256(output.cpu().contiguous().view(torch.uint8).numpy().tobytes()).hexdigest()[:16]


def call(path: str, arguments: dict[str, Any]) -> Any:
    """`path` is `module.function` in this package."""
    module, function = path.split(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(**arguments)


class Worker:
    def __init__(self) -> None:
        self.step: Step | None = None
        self.running = False
        self.checking = False
        self.seconds: list[float] = []
        self.digests: set[str] = set()

    def load(self, workload: str, **arguments: Any) -> str:
        """Builds a workload, and returns the digest of its output."""
        self.running = False
        self.step = None
        step: Step = call(workload, arguments)
        self.step = step
        return digest(step())

    def start(self, check: bool = False) -> None:
        """With `check`, the output of every step is digested."""
        self.running = True
        self.checking = check
        self.take()

    def take(self) -> dict[str, Any]:
        """The step times and the distinct outputs since the last call."""
        taken = {"seconds": self.seconds, "digests": sorted(self.digests)}
        self.seconds = []
        self.digests = set()
        return taken

    def stop(self) -> dict[str, Any]:
        self.running = False
        return self.take()

    def turn(self, seconds: float) -> list[float]:
        """Returns step times. The first bears the switch from another process, and counts only if it is alone."""
        assert self.step
        self.take()
        self.run_one(self.step)
        end = time.perf_counter() + (seconds if self.seconds[0] < 3 * seconds else 0)
        while time.perf_counter() < end:
            self.run_one(self.step)
        torch.cuda.synchronize()
        return self.seconds[1:] or self.seconds

    def hazard(self, name: str, **arguments: Any) -> Any:
        return call(f"hazards.{name}", {"step": self.step, **arguments})

    def run_one(self, step: Step) -> None:
        start = time.perf_counter()
        output = step()
        self.seconds.append(time.perf_counter() - start)
        if self.checking:
            self.digests.add(digest(output))


def main() -> None:
    # Libraries print too, so answers get standard output to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    commands: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in os.fdopen(os.dup(0), "rb", buffering=0):
            commands.put(line)
        commands.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    torch.set_grad_enabled(False)
    worker = Worker()
    while True:
        while worker.running and worker.step and commands.empty():
            worker.run_one(worker.step)
        if not (line := commands.get()):
            sys.exit(0)
        name, arguments = json.loads(line)
        print(json.dumps(getattr(worker, name)(**arguments)), file=answers)


if __name__ == "__main__":
    main()
