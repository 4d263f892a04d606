"""Measures the probe under real `vllm serve`: what it costs, and whether its counts and times are right.

A block is one server of each model in each group, and fills an H200. Each `block-N` part adds one to the
output folder, and `accuracy`, `experts` and `repeats` record both tracers. `judge` reads that folder, and needs no GPU.
"""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, permutations, product

from .checks import Checks, run
from .engine import accuracy, predictions, sampler, scenes, slowdown
from .engine.server import GROUPS, Server
from .fixture import ROOT, Fixture

DENSE = ["llama", "llama-fp8", "qwen-small"]
EXPERTS = "qwen-moe"
# Of the dense models, this one has the largest graphs.
MOST_NODES = "llama-fp8"
# Only in this model is the sampler among the kernels that take 90% of the time.
SMALLEST = "qwen-small"
BLOCKS = 4
# vLLM needs at least this much host time for a decode step.
HOST_STEP_NS = 3e6
# This is vLLM's default, which captures twice the graphs. A block's servers would not fit on a card with it.
ALL_SEQUENCES = ["--max-num-seqs=1024"]


@contextmanager
def started(
    fixture: Fixture, models: list[str], groups: Iterable[str], options: Sequence[str] = ()
) -> Iterator[list[list[Server]]]:
    """Yields the servers of each model, in the order of the groups."""
    servers = [[Server(fixture, model, group, options=options) for group in groups] for model in models]
    try:
        for server in chain(*servers):
            server.await_ready()
        yield servers
    finally:
        for server in chain(*servers):
            server.stop()


def compile_models(fixture: Fixture, checks: Checks, models: list[str], options: Sequence[str] = ()) -> None:
    """The compiler picks kernels by timing them, so servers give the same tokens only from one cache.

    A process that has compiled also holds more memory than one that has not.
    """
    with checks.section("compiling"), started(fixture, models, ["plain"], options) as servers:
        slowdown.warm_up(list(chain(*servers)))


def all_graphs(fixture: Fixture, checks: Checks) -> None:
    with (
        checks.section("with all of vLLM's graphs"),
        started(fixture, [MOST_NODES], ["plain", "probe"], ALL_SEQUENCES) as [[plain, probe]],
    ):
        slowdown.host_memory(checks, plain, probe)


def check_accuracy(fixture: Fixture, checks: Checks, plain: Server | None, probe: Server, cupti: Server) -> None:
    if plain:
        with checks.section(f"{probe.model}: tokens"):
            accuracy.same_tokens(checks, probe, accuracy.answers(plain))
    with checks.section(f"{probe.model}: beside the engine"):
        for scene, server in product(accuracy.SCENES, (probe, cupti)):
            accuracy.record(fixture, checks, server, scene)
    with checks.section(f"{probe.model}: all views"):
        accuracy.all_views(fixture, checks, probe)
    with checks.section(f"{probe.model}: delays"):
        slowdown.delays(checks, probe)


def dense(fixture: Fixture, checks: Checks) -> None:
    with checks.section("dense models"), started(fixture, DENSE, ["plain", *accuracy.TRACERS]) as servers:
        slowdown.warm_up(list(chain(*servers)))
        for plain, probe, cupti in servers:
            check_accuracy(fixture, checks, plain, probe, cupti)


def repeats(fixture: Fixture, checks: Checks) -> None:
    """The sampler's time differs from one process to the next, so each tracer gets three more."""
    with checks.section("more processes"), started(fixture, [SMALLEST] * 3, accuracy.TRACERS) as pairs:
        slowdown.warm_up(list(chain(*pairs)))
        for number, pair in enumerate(pairs, 2):
            for scene, server in product(accuracy.TIMED_SCENES, pair):
                accuracy.record(fixture, checks, server, scene, f"-{number}")


def same_launches(fixture: Fixture, checks: Checks) -> None:
    servers = [sampler.start(fixture, SMALLEST) for _ in range(2)]
    for server, folder in servers:
        with checks.section("the sampler, beside torch.profiler in one process"):
            server.await_ready()
            sampler.compare(fixture, checks, server, folder)
        server.stop()


def experts(fixture: Fixture, checks: Checks) -> None:
    with checks.section("experts"), started(fixture, [EXPERTS], accuracy.TRACERS) as [[probe, cupti]]:
        check_accuracy(fixture, checks, None, probe, cupti)


def block(fixture: Fixture, checks: Checks, number: int) -> None:
    with checks.section("a block"), started(fixture, DENSE, GROUPS) as servers:
        slowdown.warm_up(list(chain(*servers)))
        for of_model in servers:
            slowdown.take_turns(fixture, of_model)
        # These are plain restarts, for the rollout gate.
        for _, _, probe, _ in servers:
            scenes.record_decode(fixture, probe, (9,), f"-block-{number}")


def judge(fixture: Fixture, checks: Checks) -> None:
    for model in [*DENSE, EXPERTS]:
        with checks.section(f"{model}: beside CUPTI"):
            accuracy.beside_cupti(fixture, checks, model)
    for model in DENSE:
        with checks.section(f"{model}: beside plain servers, with 95% intervals"):
            slowdown.summarize(fixture, checks, model)
        with checks.section(f"{model}: the gate, on plain restarts"):
            restarts = [f"{model}-decode-9-block-{number}" for number in range(1, BLOCKS + 1)]
            outcomes = Counter(predictions.gate(fixture, *pair) for pair in permutations(restarts, 2))
            checks.that("none is slower", "slower" not in outcomes, dict(outcomes))


def hook_cost(fixture: Fixture, checks: Checks) -> None:
    with checks.section("the hooks' own time, with 95% intervals"):
        program = fixture.path("bin")
        subprocess.run(["cc", "-O2", ROOT / "validation/hook_cost.c", "-o", program, "-ldl"], check=True)
        environment = os.environ | {"HOPPER__PROBE__SOCKET": str(fixture.path("sock"))}
        output = subprocess.run([fixture.binary, "run", program], env=environment, capture_output=True, check=True)
        steps = json.loads(output.stdout)
        for name, step in steps.items():
            each = step["ns"] / step["launches"]
            half = step["half"] / step["launches"]
            checks.that(f"{name} step: a launch, ns", each < 100, each, f"± {half:.2g}  under 100")
        checks.at_most("of a decode step's host time, %", 100 * steps["graph"]["ns"] / HOST_STEP_NS, 0.1)


PARTS: dict[str, Callable[[Fixture, Checks], None]] = {
    "hooks": hook_cost,
    "compile": partial(compile_models, models=[*DENSE, EXPERTS]),
    "compile-all-graphs": partial(compile_models, models=[MOST_NODES], options=ALL_SEQUENCES),
    "all-graphs": all_graphs,
    "accuracy": dense,
    "experts": experts,
    "repeats": repeats,
    "sampler": same_launches,
    **{f"block-{number}": partial(block, number=number) for number in range(1, BLOCKS + 1)},
    "judge": judge,
}

if __name__ == "__main__":
    run(__doc__, PARTS)
