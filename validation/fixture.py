"""The options of a run, its scratch folder, and the processes that it starts."""

import argparse
import contextlib
import itertools
import json
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
ROOT = Path(__file__).resolve().parent.parent
# It goes through no proxy.
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(what: str, poll: Callable[[], T | None], seconds: float = 20, pause: float = 0.1) -> T:
    deadline = time.monotonic() + seconds
    while not (value := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"no {what} within {seconds} s")
        time.sleep(pause)
    return value


class Fixture(contextlib.ExitStack):
    """Ends every process that it started."""

    def __init__(self, description: str | None, parts: list[str]) -> None:
        super().__init__()
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--binary", type=Path, default=ROOT / "target/release/hopper-exporter")
        parser.add_argument("--cupti", type=Path, help="libcupti.so.13 of CUPTI 13.4 or later, for stall counters")
        parser.add_argument("--out", type=Path, help="a folder for recordings and logs")
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        parser.add_argument("--tracer", choices=["hooks", "cupti"], default="hooks", help="how the probe sees launches")
        options = parser.parse_args()
        self.tracer: str = options.tracer
        self.binary = str(options.binary.resolve())
        self.cupti = options.cupti
        self.parts = options.only
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.out: Path = options.out or self.scratch
        self.out.mkdir(parents=True, exist_ok=True)
        self.numbers = itertools.count()

    def path(self, suffix: str) -> Path:
        return self.scratch / f"{next(self.numbers)}.{suffix}"

    def keep(self, name: str, raw: object) -> None:
        """Appends raw measurements to a file of JSON lines."""
        with (self.out / f"{name}.jsonl").open("a") as file:
            print(json.dumps(raw), file=file)

    def start(self, command: list[str], log: Path, **options: Any) -> subprocess.Popen[bytes]:
        with log.open("ab") as stderr:
            process = subprocess.Popen(command, stderr=stderr, cwd=ROOT, **options)
        self.callback(process.kill)
        return process
