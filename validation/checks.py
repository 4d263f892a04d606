"""Prints each result beside its expected value, and remembers whether any missed."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from .fixture import Fixture


def show(value: object) -> str:
    return "absent" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


class Checks:
    def __init__(self) -> None:
        self.missed: list[str] = []
        self.title = ""
        self.start = time.monotonic()

    @contextlib.contextmanager
    def section(self, title: str) -> Iterator[None]:
        """A failure inside costs this section alone."""
        self.title = title
        print(f"\n{title} (at {time.monotonic() - self.start:.0f} s)", flush=True)
        try:
            yield
        except Exception as error:
            self.that("ran to its end", False, repr(error))

    def that(self, name: str, holds: object, got: object = "", expected: object = "") -> None:
        if not holds:
            self.missed.append(f"{self.title}: {name}")
        print(f"  {'ok  ' if holds else 'MISS'} {name:<34} {show(got):>9}  {expected}".rstrip(), flush=True)

    def note(self, name: str, got: object, beside: object = "") -> None:
        print(f"       {name:<34} {show(got):>9}  {beside}".rstrip(), flush=True)

    def equal(self, name: str, got: object, expected: object) -> None:
        self.that(name, got == expected, got, "" if got == expected else f"expected {expected}")

    def near(self, name: str, got: float | None, expected: float, within: float) -> None:
        self.that(name, got is not None and abs(got - expected) <= within, got, f"{show(expected)} ± {within:g}")

    def at_least(self, name: str, got: float | None, minimum: float) -> None:
        self.that(name, got is not None and got >= minimum, got, f"at least {minimum:g}")

    def at_most(self, name: str, got: float | None, maximum: float) -> None:
        self.that(name, got is not None and got <= maximum, got, f"at most {maximum:g}")

    def finish(self) -> NoReturn:
        print(f"\n{len(self.missed)} missed, in {time.monotonic() - self.start:.0f} s", *self.missed, sep="\n  ")
        sys.exit(bool(self.missed))


def run(description: str | None, parts: dict[str, Callable[[Fixture, Checks], None]]) -> NoReturn:
    """Runs the parts that the command line names, or all of them."""
    checks = Checks()
    with Fixture(description, list(parts)) as fixture:
        for part in fixture.parts:
            parts[part](fixture, checks)
    checks.finish()
