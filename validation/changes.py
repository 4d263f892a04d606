"""Checks the step model across cards and weights, and the gate across a plain restart, under real vLLM.

Run `record` on an H100 and on an H200, with one output folder. `judge` reads that folder, and needs no GPU.
"""

from concurrent.futures import ThreadPoolExecutor

from .checks import Checks, run
from .engine import predictions, scenes
from .engine.server import Server
from .fixture import Fixture

CARDS = ("h100", "h200")
BF16_MODELS = ("llama", "qwen-4b")
MODELS = [model + weights for model in BF16_MODELS for weights in ("", "-fp8")]
# This holds 64 requests of 512 tokens for each model.
CACHE_GIB = 4.75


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
    for suffix, rows in (("", scenes.DECODE_ROWS), ("-restart", (9,))):
        servers = [Server(fixture, model, "probe", CACHE_GIB, name=f"{card}-{model}{suffix}") for model in MODELS]
        # A server that still compiles would slow the host of one that is being recorded.
        with ThreadPoolExecutor(len(servers)) as pool:
            warmed = [pool.submit(scenes.warm_up, server, chat=False) for server in servers]
        for server, warm in zip(servers, warmed, strict=True):
            with checks.section(f"{server.name}: recording"):
                warm.result()
                scenes.record_decode(fixture, server, rows)
            server.stop()


def judge(fixture: Fixture, checks: Checks) -> None:
    for card in CARDS:
        for model in MODELS:
            with checks.section(f"{card}-{model}: other rows, and a restart"):
                predictions.other_rows(fixture, checks, f"{card}-{model}")
                predictions.gate(fixture, checks, f"{card}-{model}", "restart", 0)
        for model in BF16_MODELS:
            with checks.section(f"{card}-{model}: FP8"):
                name = f"{card}-{model}"
                predictions.compare(fixture, checks, name, f"{name}-fp8-decode-9", "weights=fp8", 0.15)
    for model in MODELS:
        with checks.section(f"{model}: from an H100 to an H200"):
            predictions.compare(fixture, checks, f"h100-{model}", f"h200-{model}-decode-9", "gpu=h200", 0.15)


if __name__ == "__main__":
    run(__doc__, {"record": record, "judge": judge})
