"""Measures the probe under real `vllm serve`: what it costs, and whether its counts and times are right.

A block is one server of each group. `slowdown-N` parts add blocks to the output folder, and each prints
the figures of all that it holds.
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .checks import Checks, run
from .engine import accuracy, slowdown
from .engine.models import MODELS
from .engine.server import GROUPS, Server
from .rig import ROOT, Rig

# The models of the blocks that share an H200 at once.
WAVES = [["llama", "llama-fp8"]] * 4 + [["qwen-small"] * 4]
# The host time of a decode step under vLLM, which is at least that of the smallest model's whole step.
HOST_STEP_NS = 3e6


@contextmanager
def started(rig: Rig, wanted: list[tuple[str, str]], cache_gib: float) -> Iterator[list[Server]]:
    servers = [Server(rig, model, group, cache_gib) for model, group in wanted]
    try:
        for server in servers:
            server.await_ready()
        yield servers
    finally:
        for server in servers:
            server.stop()


def check_models(rig: Rig, checks: Checks, models: list[str]) -> None:
    """The compiler picks kernels by timing them, so the plain servers compile first and the others use their cache."""
    with started(rig, [(model, "plain") for model in models], 3) as plains:
        expected = [accuracy.answers(plain) for plain in plains]
    with started(rig, [(model, group) for model in models for group in ("probe", "cupti")], 3) as servers:
        for probe, cupti, answers in zip(servers[::2], servers[1::2], expected, strict=True):
            for title, part in {
                "tokens": partial(accuracy.same_tokens, checks, probe, answers),
                "beside the engine and CUPTI": partial(accuracy.beside_cupti, rig, checks, probe, cupti),
                "all views": partial(accuracy.all_views, rig, checks, probe),
                "delays": partial(slowdown.delays, checks, probe),
            }.items():
                with checks.section(f"{probe.model}: {title}"):
                    part()


def measure_wave(rig: Rig, checks: Checks, models: list[str]) -> None:
    with checks.section(f"turns of {', '.join(models)}"):
        with started(rig, [(model, group) for model in models for group in GROUPS], 0.6) as servers:
            for first in range(0, len(servers), len(GROUPS)):
                slowdown.take_turns(rig, servers[first : first + len(GROUPS)])
    for model in dict.fromkeys(models):
        with checks.section(f"{model}: slowdown beside plain servers, with 95% intervals"):
            slowdown.summarize(rig, checks, model)


def hook_cost(rig: Rig, checks: Checks) -> None:
    with checks.section("the hooks' own time, with 95% intervals"):
        program = rig.path("bin")
        subprocess.run(["cc", "-O2", ROOT / "validation/hook_cost.c", "-o", program, "-ldl"], check=True)
        environment = os.environ | {"HOPPER__PROBE__SOCKET": str(rig.path("sock"))}
        output = subprocess.run([rig.binary, "run", program], env=environment, capture_output=True, check=True)
        steps = json.loads(output.stdout)
        for name, step in steps.items():
            each, half = step["ns"] / step["launches"], step["half"] / step["launches"]
            checks.that(f"a launch of a {name} step, ns", each < 100, each, f"± {half:.2g}  under 100")
        checks.at_most("of a decode step's host time, %", 100 * steps["graph"]["ns"] / HOST_STEP_NS, 0.1)


PARTS: dict[str, Callable[[Rig, Checks], None]] = {
    "hooks": hook_cost,
    "dense": partial(check_models, models=[model for model in MODELS if "moe" not in model]),
    "moe": partial(check_models, models=["qwen-moe"]),
    **{f"slowdown-{number}": partial(measure_wave, models=models) for number, models in enumerate(WAVES, 1)},
}

if __name__ == "__main__":
    run(__doc__, PARTS)
