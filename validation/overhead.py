"""Measures what the exporter costs the workload and the node, beside other exporters."""

from collections.abc import Callable
from functools import partial

from . import cost, scale, slowdown
from .checks import Checks, run
from .fixture import Fixture

Part = Callable[[Fixture, Checks], None]
IN_PERCENT = "slowdown in %, with 95% intervals"
PARTS: dict[str, tuple[str, Part]] = {
    **{scene: (f"{scene}: {IN_PERCENT}", partial(slowdown.probe, name=scene)) for scene in slowdown.SCENES},
    "alone": (f"the daemon alone: {IN_PERCENT}", slowdown.daemon_alone),
    "delays": ("delays", slowdown.delays),
    "cost": ("cost", cost.cost),
    "scrapes": ("scrapes", scale.scrapes),
    "week": ("week", scale.week),
}


def in_section(title: str, part: Part, fixture: Fixture, checks: Checks) -> None:
    with checks.section(title):
        part(fixture, checks)


if __name__ == "__main__":
    run(__doc__, {name: partial(in_section, *part) for name, part in PARTS.items()})
