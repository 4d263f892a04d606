"""Checks the adapter of the installed engine, vLLM or SGLang: its counts, its cost, and that it changes no output.

Each part is one server, and they all start side by side. `tensor` and `pipeline` have two ranks.
"""

import json
import os
import random
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from .checks import Checks
from .daemon import Scrape, events
from .engine import counts, traffic
from .engine.server import ENGINE, ONE_GPU, Server
from .fixture import ROOT, Fixture

SECONDS = 12
MAX_HOOK_MICROSECONDS = 20
# With these, a server picks no kernel by timing it, so two of them give the same tokens.
REPEATABLE = {"vllm": ['--compilation-config={"mode":0,"cudagraph_mode":"FULL_DECODE_ONLY"}'], "sglang": []}
NGRAM = '--speculative-config={"method":"ngram","num_speculative_tokens":3,"prompt_lookup_max":3}'


def chat(server: Server, seed: int, seconds: float = SECONDS) -> None:
    traffic.chat(server, seed, 48, seconds, temperature=0.7, top_p=0.9)


def greedy(server: Server, seed: int) -> None:
    """Random weights soon repeat themselves, which gives n-grams to draft from."""
    traffic.clients(9, seed, lambda chance: server.complete([traffic.prompt(chance, 64)], 1000))


def long_prompts(server: Server, seed: int) -> None:
    """vLLM does not count a step that gives no token, so one request decodes beside the prompts."""
    chance = random.Random(seed)
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(server.complete, [traffic.prompt(chance, 8)], 1500)
        time.sleep(0.3)
        for _ in range(20):
            server.complete([traffic.prompt(chance, chance.randint(2000, 3900))], 8)
        beside.result()


def embeddings(server: Server, seed: int) -> None:
    def client(chance: random.Random) -> None:
        for _ in range(60):
            server.open("/v1/embeddings", {"input": [traffic.prompt(chance, chance.randint(50, 500))]}).close()

    traffic.clients(16, seed, client)


@dataclass
class Scene:
    model: str
    traffic: Callable[[Server, int], None] = chat
    options: tuple[str, ...] = ()
    cache_gib: float = 1.5


SCENES = {
    "llama": Scene("llama", cache_gib=5),
    "qwen-moe": Scene("qwen-moe", cache_gib=5 if ENGINE == "sglang" else 2),
    "deepseek": Scene("deepseek"),
    "ngram": Scene("llama-short", greedy, (NGRAM,)),
    "eagle": Scene("llama-eagle", greedy),
    "chunks": Scene("llama-short", long_prompts, ("--max-num-batched-tokens=512",)),
    "embeddings": Scene("qwen-small", embeddings, ("--runner=pooling",)),
    "tensor": Scene("llama-short", options=(*ONE_GPU, "--tensor-parallel-size=2")),
    "pipeline": Scene("llama-short", options=(*ONE_GPU, "--pipeline-parallel-size=2")),
}


def start(fixture: Fixture, name: str) -> Server:
    scene = SCENES[name]
    return Server(fixture, scene.model, "probe", scene.cache_gib, scene.options, name)


def record(fixture: Fixture, server: Server) -> tuple[counts.Counts, Scrape]:
    server.await_ready()
    return counts.record(fixture, server, "counts", partial(SCENES[server.name].traffic, server, 1))


class Pair:
    """One small model twice: plain, and with the probe and a clock on each of the adapter's hooks."""

    def __init__(self, fixture: Fixture) -> None:
        self.fixture = fixture
        self.times = fixture.path("times")
        self.times.mkdir()
        path = filter(None, [str(ROOT / "validation/engine/timer"), os.environ.get("PYTHONPATH")])
        timer = {"PYTHONPATH": ":".join(path), "HOOK_TIMES": str(self.times)}
        self.plain = Server(fixture, "qwen-small", "plain", 4, REPEATABLE[ENGINE], "pair")
        self.probe = Server(fixture, "qwen-small", "probe", 4, REPEATABLE[ENGINE], "pair", timer)

    def check_output(self, checks: Checks) -> None:
        def answers(server: Server) -> list[object]:
            server.await_ready()
            prompts = [traffic.prompt(random.Random(length), length) for length in (5, 60, 700, 3000)]
            choices = (server.complete([prompt], 300, logprobs=1)["choices"][0] for prompt in prompts)
            return [(choice["text"], choice["logprobs"]["token_logprobs"]) for choice in choices]

        probed: list[object] = []
        self.probe.await_ready()
        counts.record(self.fixture, self.probe, "output", lambda: probed.extend(answers(self.probe)))
        checks.that("tokens and logprobs are the same", probed == answers(self.plain))
        self.plain.stop()

    def check_cost(self, checks: Checks) -> None:
        """The hooks of an idle engine run in no step."""
        for rows in (9, 48):
            prompts = [traffic.prompt(random.Random(row), 16) for row in range(rows)]

            def decode(prompts: list[list[int]] = prompts) -> None:
                for _ in range(4):
                    self.probe.complete(prompts, 600)

            counts.record(self.fixture, self.probe, f"cost-{rows}", decode)
            files = (json.loads(path.read_text()) for path in self.times.glob("*.json"))
            hooks = {name: ns / 1e3 for own in files for name, (calls, ns) in own.items() if calls >= 2000}
            hooks.pop("on_idle", None)
            checks.note("each hook's median, µs", "", hooks)
            checks.at_most(f"a step of {rows} requests, µs", sum(hooks.values()) or None, MAX_HOOK_MICROSECONDS)


def check_counts(fixture: Fixture, checks: Checks, servers: list[Server]) -> None:
    """Counts do not depend on having the card alone, so the servers take their traffic at once."""
    with ThreadPoolExecutor(len(servers) or 1) as pool:
        recorded: list[Future[tuple[counts.Counts, Scrape]]] = [pool.submit(record, fixture, one) for one in servers]
        for server, result in zip(servers, recorded, strict=True):
            with checks.section(f"{ENGINE}, {server.name}: beside the engine's own counts"):
                counts.compare(checks, *result.result())


def timed_numbers(fixture: Fixture, server: Server, scene: str) -> list[set[int]]:
    """Returns the numbers of the steps that each rank timed."""
    ranks: dict[int, set[int]] = defaultdict(set)
    for event in events(fixture.out / f"{ENGINE}-{server.name}-{scene}.jsonl.gz", "steps"):
        report = event["report"]
        details = (detail for kind in report["kinds"] for detail in kind.get("details", []))
        ranks[report["engine"]["rank"]].update(detail["step"]["number"] for detail in details if "step" in detail)
    return list(ranks.values())


def check_same_steps(fixture: Fixture, checks: Checks, server: Server) -> None:
    """The ranks start and end their rounds apart, so one may time a step more at either end."""
    with checks.section(f"{ENGINE}, {server.name}: the steps that both ranks time"):
        counts.record(fixture, server, "decode", partial(traffic.repeat, traffic.long_decode, server, 8))
        for scene in ("decode", "counts"):
            first, second = timed_numbers(fixture, server, scene)
            checks.note(f"{scene}: both, and each", len(first & second), (len(first), len(second)))
            if scene == "decode":
                checks.at_least("share in decode", len(first & second) / max(len(first), len(second)), 0.8)


def main() -> None:
    checks = Checks()
    with Fixture(__doc__, [*SCENES, "pair"]) as fixture:
        servers = [start(fixture, name) for name in fixture.parts if name in SCENES]
        pair = Pair(fixture) if "pair" in fixture.parts else None
        check_counts(fixture, checks, servers)
        for server in servers:
            if server.name in ("tensor", "pipeline"):
                check_same_steps(fixture, checks, server)
            server.stop()
        if pair:
            with checks.section("with and without the probe"):
                pair.check_output(checks)
            with checks.section("the adapter's time"):
                pair.check_cost(checks)
    checks.finish()


if __name__ == "__main__":
    main()
