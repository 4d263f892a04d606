"""The step model and the rollout gate, beside what each change really did."""

import subprocess

from ..checks import Checks
from ..daemon import explain
from ..fixture import Fixture

ROLLOUTS = {"no-graphs": ["--enforce-eager"], "coarse-graphs": ["--cudagraph-capture-sizes", "1", "128"]}
OUTCOMES = {0: "passed", 1: "cannot tell", 3: "slower"}


def compare(fixture: Fixture, checks: Checks, model: str, changed: str, change: str | None, within: float) -> None:
    """With no `change`, it is the rows that the changed recording had: a full cache can hold requests back."""
    true = explain(fixture, fixture.out / f"{changed}.jsonl.gz")["phases"]["decode"]
    change = change or f"rows={round(true['real_rows'])}"
    predicted = explain(fixture, fixture.out / f"{model}-decode-9.jsonl.gz", "--what-if", change)["what_if"]
    step, low, high = (1e3 * predicted[key] for key in ("step_seconds", "low", "high"))
    real = 1e3 * true["step_seconds"]
    holds = abs(step / real - 1) <= within and low <= real <= high
    checks.that(f"{model}, {change}, ms", holds, step, f"({low:.2f} to {high:.2f}); {real:.2f}; {step / real - 1:+.0%}")


def other_rows(fixture: Fixture, checks: Checks, model: str) -> None:
    for rows in (1, 32, 64):
        compare(fixture, checks, model, f"{model}-decode-{rows}", None, 0.1)


def gate(fixture: Fixture, before: str, after: str) -> str:
    """Returns the gate's outcome for two recordings, with a limit of 5%."""
    pair = [fixture.out / f"{name}.jsonl.gz" for name in (before, after)]
    done = subprocess.run([fixture.binary, "explain", *pair, "--max-slowdown", "5%"], capture_output=True, text=True)
    if done.returncode == 1 and "cannot tell" not in done.stderr:
        raise RuntimeError(done.stderr)
    return OUTCOMES[done.returncode]
