"""Starts daemons and workloads as separate processes, and reads what they report."""

import argparse
import contextlib
import gzip
import itertools
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from prometheus_client.parser import text_string_to_metric_families

T = TypeVar("T")
ROOT = Path(__file__).resolve().parent.parent
# It goes through no proxy.
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Windows come often, so that a check takes seconds.
QUICK = {"interval": "1s", "probe.period": "3s", "counters.period": "15s"}


def default_seconds(setting: str) -> float:
    value: Any = tomllib.loads((ROOT / "config.example.toml").read_text())
    for key in setting.split("."):
        value = value[key]
    return float(value[:-1]) * {"s": 1, "m": 60}[value[-1]]


def wait_for(what: str, poll: Callable[[], T | None], seconds: float = 20, pause: float = 0.1) -> T:
    deadline = time.monotonic() + seconds
    while not (value := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"no {what} within {seconds} s")
        time.sleep(pause)
    return value


def events(recording: Path, kind: str) -> list[Any]:
    with gzip.open(recording) as lines:
        found = (json.loads(line).get("event", {}).get(kind) for line in lines)
        return [event for event in found if event]


class Rig(contextlib.ExitStack):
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
        self.binary, self.cupti, self.parts = str(options.binary.resolve()), options.cupti, options.only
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


class Scrape:
    def __init__(self, text: str) -> None:
        self.series = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def all(self, name: str, **labels: str) -> list[Any]:
        return [s for s in self.series if s.name == f"hopper_{name}" and labels.items() <= s.labels.items()]

    def get(self, name: str, **labels: str) -> float | None:
        return next((float(series.value) for series in self.all(name, **labels)), None)

    def mean(self, view: str, since: "Scrape | None" = None) -> float | None:
        """A view by its counters: since the daemon's start, or since an earlier scrape."""
        names = (f"{view}_{part}_seconds_total" for part in ("numerator", "denominator"))
        top, bottom = ((self.get(name) or 0) - ((since and since.get(name)) or 0) for name in names)
        return top / bottom if bottom else None


class Daemon:
    def __init__(
        self,
        rig: Rig,
        socket: Path | None,
        settings: dict[str, str],
        record: str | None = None,
        command: list[str] | None = None,
    ) -> None:
        self.rig, self.log = rig, rig.path("log")
        settings = {
            "log.format": "json",
            "control_socket": str(rig.path("sock")),
            "probe.socket": str(socket or rig.path("sock")),
            "counters.library": str(rig.cupti.resolve() if rig.cupti else ""),
            **settings,
        }
        self.environment = os.environ | {
            f"HOPPER__{key.replace('.', '__').upper()}": value for key, value in settings.items()
        }
        self.recording = (rig.out / f"{record}.jsonl.gz").resolve()
        if record:
            self.recording.unlink(missing_ok=True)
        command = ["record", str(self.recording)] if record else command or ["serve"]
        self.process = rig.start([rig.binary, *command, "--listen", "127.0.0.1:0"], self.log, env=self.environment)
        self.started = time.monotonic()
        self.address = wait_for("address", self.find_address)

    def find_address(self) -> str | None:
        lines = [line for line in self.log.read_text().splitlines() if '"listening"' in line]
        return json.loads(lines[0])["address"] if lines else None

    def fetch(self, route: str) -> str:
        with LOOPBACK.open(f"http://{self.address}{route}", timeout=5) as response:
            return str(response.read().decode())

    def scrape(self) -> Scrape:
        return Scrape(self.fetch("/metrics"))

    def report(self) -> Any:
        return json.loads(self.fetch("/report.json"))["gpus"][0]

    def until(self, *names: str, seconds: float = 12) -> Scrape:
        """The first scrape that has all of these series."""

        def complete() -> Scrape | None:
            scrape = self.scrape()
            return scrape if all(scrape.all(name) for name in names) else None

        return wait_for(" and ".join(names), complete, seconds)

    def command(self, *arguments: str) -> str:
        done = subprocess.run(
            [self.rig.binary, *arguments], env=self.environment, capture_output=True, text=True, timeout=100
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.process.terminate()
        self.process.wait(15)
        if failure:
            print(self.log.read_text()[-600:], file=sys.stderr)


class Workload:
    """A process of `workloads/worker.py`. With the probe, it has a socket of its own unless given one."""

    def __init__(
        self, rig: Rig, probe: bool, socket: Path | None = None, wrapper: tuple[str, ...] = (), cupti: bool = False
    ) -> None:
        self.socket, self.log = socket or rig.path("sock"), rig.path("log")
        run = [rig.binary, "run", *(["--cupti"] if cupti or rig.tracer == "cupti" else []), "--"] if probe else []
        self.process = rig.start(
            [*wrapper, *run, sys.executable, "-m", "validation.workloads.worker"],
            self.log,
            # With one hash seed, processes differ less in speed.
            env=os.environ | {"HOPPER__PROBE__SOCKET": str(self.socket), "PYTHONHASHSEED": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def send(self, order: str, **arguments: Any) -> Self:
        assert self.process.stdin
        self.process.stdin.write(json.dumps([order, arguments]).encode() + b"\n")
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

    def ask(self, order: str, **arguments: Any) -> Any:
        return self.send(order, **arguments).answer(40)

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


class FakeDaemon:
    """Asks a probe for windows and reports at moments of our choosing."""

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            listener.settimeout(10)
            self.connection = listener.accept()[0]
        path.unlink()
        self.connection.settimeout(20)
        self.lines = self.connection.makefile("rb")
        self.lines.readline()

    def request(self, millis: int, kind: str = "trace") -> None:
        self.connection.sendall(json.dumps({kind: {"millis": millis}}).encode() + b"\n")

    def answer(self) -> list[dict[str, Any]]:
        return list(iter(lambda: json.loads(self.lines.readline()), "done"))

    def report(self, millis: int) -> Any:
        """The steps since the last report. The probe goes on timing a few for `millis`."""
        self.request(millis, "steps")
        return self.answer()[0]["steps"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lines.close()
        self.connection.close()
