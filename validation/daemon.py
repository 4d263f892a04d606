"""Starts a daemon and reads what it reports, or asks a probe in a daemon's place."""

import gzip
import json
import os
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families

from .fixture import LOOPBACK, ROOT, Fixture, wait_for

# Windows come often, so that a check takes seconds.
QUICK = {"interval": "1s", "probe.period": "3s", "counters.period": "15s"}
# Reports come as often as they can, and nothing takes the counters.
OFTEN = {"interval": "500ms", "probe.period": "600ms", "probe.window": "120ms", "counters.enabled": "false"}


def default_seconds(setting: str) -> float:
    value: Any = tomllib.loads((ROOT / "config.example.toml").read_text())
    for key in setting.split("."):
        value = value[key]
    return float(value[:-1]) * {"s": 1, "m": 60}[value[-1]]


def events(recording: Path, kind: str) -> list[Any]:
    with gzip.open(recording) as lines:
        found = (json.loads(line).get("event", {}).get(kind) for line in lines)
        return [event for event in found if event]


def explain(fixture: Fixture, recording: Path, *options: str) -> Any:
    """Returns what `explain --json` says of the recording's GPU."""
    done = subprocess.run([fixture.binary, "explain", recording, "--json", *options], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)["gpus"][0]


class Scrape:
    def __init__(self, text: str) -> None:
        self.series = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def all(self, name: str, **labels: str) -> list[Any]:
        return [s for s in self.series if s.name == f"hopper_{name}" and labels.items() <= s.labels.items()]

    def get(self, name: str, **labels: str) -> float | None:
        return next((float(series.value) for series in self.all(name, **labels)), None)

    def mean(self, view: str, since: "Scrape | None" = None) -> float | None:
        """Returns a view by its counters: since the daemon's start, or since an earlier scrape."""
        names = (f"{view}_{part}_seconds_total" for part in ("numerator", "denominator"))
        top, bottom = ((self.get(name) or 0) - ((since and since.get(name)) or 0) for name in names)
        return top / bottom if bottom else None


class Daemon:
    def __init__(
        self,
        fixture: Fixture,
        socket: Path | None,
        settings: dict[str, str],
        record: str | None = None,
        command: list[str] | None = None,
    ) -> None:
        self.fixture = fixture
        self.log = fixture.path("log")
        settings = {
            "log.format": "json",
            "control_socket": str(fixture.path("sock")),
            "probe.socket": str(socket or fixture.path("sock")),
            "counters.library": str(fixture.cupti.resolve() if fixture.cupti else ""),
            **settings,
        }
        self.environment = os.environ | {
            f"HOPPER__{key.replace('.', '__').upper()}": value for key, value in settings.items()
        }
        self.recording = (fixture.out / f"{record}.jsonl.gz").resolve()
        if record:
            self.recording.unlink(missing_ok=True)
        command = ["record", str(self.recording)] if record else command or ["serve"]
        self.process = fixture.start(
            [fixture.binary, *command, "--listen", "127.0.0.1:0"], self.log, env=self.environment
        )
        self.started = time.monotonic()
        self.address = wait_for("address", self.find_address)

    def find_address(self) -> str | None:
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())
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
            [self.fixture.binary, *arguments], env=self.environment, capture_output=True, text=True, timeout=100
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
        """Returns the steps since the last report. The probe goes on timing a few for `millis`."""
        self.request(millis, "steps")
        return self.answer()[0]["steps"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lines.close()
        self.connection.close()
