"""Checks the step model across rows, weights and cards, under real vLLM.

Run `record` on an H100 and on an H200, with one output folder. `judge` reads that folder, and needs no GPU.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, permutations

from .checks import Checks, run
from .engine import predictions, scenes
from .engine.server import Server
from .fixture import Fixture

BF16_MODELS = ["llama", "qwen-14b"]
# Each card has groups of models that fit on it side by side.
CARDS = {
    "h100": [BF16_MODELS],
    "h200": [[*BF16_MODELS, "llama-fp8", "qwen-14b-fp8", "llama-int4"], ["qwen-moe", "qwen-small"]],
}
# These hold 64 requests of 512 tokens.
CACHE_GIB = {
    **dict.fromkeys(("llama", "llama-fp8", "llama-int4"), 4.25),
    **dict.fromkeys(("qwen-14b", "qwen-14b-fp8"), 5.25),
    "qwen-moe": 1.75,
    "qwen-small": 3.75,
}


def this_card() -> str:
    import pynvml

    pynvml.nvmlInit()
    name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
    for card in CARDS:
        if card in name.lower():
            return card
    raise SystemExit(f"this needs an H100 or an H200, and the GPU is {name}")


def record(fixture: Fixture, checks: Checks) -> None:
    card = this_card()
    for models in CARDS[card]:
        record_group(fixture, checks, card, models)


def record_group(fixture: Fixture, checks: Checks, card: str, models: list[str]) -> None:
    servers = [Server(fixture, model, "probe", CACHE_GIB[model], name=f"{card}-{model}") for model in models]
    # A server that still compiles would slow the host of one that is being recorded.
    with ThreadPoolExecutor(len(servers)) as pool:
        warmed = [pool.submit(scenes.warm_up, server, chat=False) for server in servers]
    for server, warm in zip(servers, warmed, strict=True):
        with checks.section(f"{server.name}: recording"):
            warm.result()
            scenes.record_decode(fixture, server)
        server.stop()


def judge(fixture: Fixture, checks: Checks) -> None:
    for card, groups in CARDS.items():
        for model in chain(*groups):
            with checks.section(f"{card}-{model}: other rows"):
                predictions.other_rows(fixture, checks, f"{card}-{model}")
    for model, weights in (("llama", "fp8"), ("qwen-14b", "fp8"), ("llama", "int4")):
        with checks.section(f"h200-{model}: other weights"):
            changed = f"h200-{model}-{weights}-decode-9"
            predictions.compare(fixture, checks, f"h200-{model}", changed, f"weights={weights}", 0.15)
    for model in BF16_MODELS:
        with checks.section(f"{model}: the other card"):
            for before, after in permutations(CARDS):
                changed = f"{after}-{model}-decode-9"
                predictions.compare(fixture, checks, f"{before}-{model}", changed, f"gpu={after}", 0.15)


if __name__ == "__main__":
    run(__doc__, {"record": record, "judge": judge})
