"""Runs a workload under Nsight Compute."""

import csv
from pathlib import Path
from typing import Any

from .fixture import Fixture
from .workload import Workload

DURATION = "gpu__time_duration.sum"


class Profiled(Workload):
    def __init__(self, fixture: Fixture, metrics: list[str], probe: bool = False, name: str = "nsight") -> None:
        self.export: Path = (fixture.out / f"{name}.csv").resolve()
        options = "--csv --page raw --print-units base --clock-control none --profile-from-start off".split()
        super().__init__(
            fixture, probe, wrapper=("ncu", *options, "--metrics", ",".join(metrics), "--log-file", str(self.export))
        )

    def kernels(self) -> list[dict[str, Any]]:
        """Profiles one step, ends the process, and returns a row per kernel."""
        self.send("hazard", name="for_nsight").answer()
        self.close()
        lines = [line for line in self.export.read_text().splitlines() if line.startswith('"')]
        rows = list(csv.DictReader(lines))[1:]
        return [
            {
                key: float(value.replace(",", "")) if key.endswith((".sum", "elapsed")) else value
                for key, value in row.items()
            }
            for row in rows
        ]
