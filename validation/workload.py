"""Starts a PyTorch workload as a process of its own, and sends it commands."""

import contextlib
import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from .fixture import Fixture


class Workload:
    """A process of `workloads/worker.py`. With the probe, it has a socket of its own unless given one."""

    def __init__(
        self,
        fixture: Fixture,
        probe: bool,
        socket: Path | None = None,
        wrapper: tuple[str, ...] = (),
        cupti: bool = False,
    ) -> None:
        self.socket = socket or fixture.path("sock")
        self.log = fixture.path("log")
        run = (
            [fixture.binary, "run", *(["--cupti"] if cupti or fixture.tracer == "cupti" else []), "--"] if probe else []
        )
        self.process = fixture.start(
            [*wrapper, *run, sys.executable, "-m", "validation.workloads.worker"],
            self.log,
            # With one hash seed, processes differ less in speed.
            env=os.environ | {"HOPPER__PROBE__SOCKET": str(self.socket), "PYTHONHASHSEED": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def send(self, command: str, **arguments: Any) -> Self:
        assert self.process.stdin
        self.process.stdin.write(json.dumps([command, arguments]).encode() + b"\n")
        return self

    def answer(self, seconds: float = 120) -> Any:
        assert self.process.stdout
        line = b""
        while not line.endswith(b"\n"):
            ready = select.select([self.process.stdout], [], [], seconds)[0]
            if not (chunk := self.process.stdout.read(1 << 16) if ready else b""):
                self.process.kill()
                state = f"ended with {self.process.wait()}" if ready else "hung"
                raise RuntimeError(f"the workload {state}:\n{self.log.read_text()[-1500:]}")
            line += chunk
        return json.loads(line)

    def ask(self, command: str, **arguments: Any) -> Any:
        return self.send(command, **arguments).answer(40)

    @contextlib.contextmanager
    def running(self, check: bool = False) -> Iterator[dict[str, Any]]:
        """Yields a dict that gets the step times and the digests at the end."""
        result: dict[str, Any] = {}
        self.ask("start", check=check)
        try:
            yield result
        finally:
            result.update(self.ask("stop"))

    def close(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.process.wait(20)
