"""Runs a workload under Nsight Compute."""

import csv
from pathlib import Path
from typing import Any

from .fixture import Fixture
from .workload import Workload

DURATION = "gpu__time_duration.sum"
OPTIONS = "--csv --page raw --print-units base --clock-control none --profile-from-start off".split()


class Profiled(Workload):
    def __init__(self, fixture: Fixture, metrics: list[str], probe: bool = False, name: str = "nsight") -> None:
        self.export: Path = (fixture.out / f"{name}.csv").resolve()
        super().__init__(
            fixture, probe, wrapper=("ncu", *OPTIONS, "--metrics", ",".join(metrics), "--log-file", str(self.export))
        )

    def kernels(self) -> list[dict[str, Any]]:
        """Profiles one step, ends the process, and returns a row per kernel."""
        self.send("hazard", name="for_nsight").answer()
        self.close()
        return read_export(self.export)


def read_export(export: Path) -> list[dict[str, Any]]:
    lines = [line for line in export.read_text().splitlines() if line.startswith('"')]
    rows = list(csv.DictReader(lines))[1:]
    return [
        {
            key: float(value.replace(",", "")) if key.endswith((".sum", "elapsed")) else value
            for key, value in row.items()
        }
        for row in rows
    ]
