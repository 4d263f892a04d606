"""Checks the fill of attention and experts, roles, phases and tokens under real vLLM.

`record` needs an H200, and writes recordings and counts to the output folder. `judge` reads that folder, and
needs no GPU.
"""

from concurrent.futures import ThreadPoolExecutor

from .checks import Checks, run
from .engine import counters, scenes
from .engine.server import Server
from .fixture import Fixture

CHAT = ["llama", "llama-fp8", "llama-int4", "qwen-moe", "qwen-hybrid", "deepseek", "llama-eagle"]


def record(fixture: Fixture, checks: Checks) -> None:
    profiled, probed = (
        [counters.Steps(fixture, model, nsight) for model in counters.STEPS] for nsight in (True, False)
    )
    servers = [Server(fixture, model, "probe", cache_gib=4, options=["--enable-mfu-metrics"]) for model in CHAT]
    # Nsight Compute needs the counters to itself, so it goes before any daemon.
    for steps in profiled:
        with checks.section(f"{steps.model}: under Nsight Compute"):
            steps.await_ready()
            steps.run()
    for steps in probed:
        with checks.section(f"{steps.model}: under the probe"):
            steps.await_ready()
            steps.record(fixture)
    with ThreadPoolExecutor(len(servers)) as pool:
        warmed = [pool.submit(scenes.warm_up, server) for server in servers]
    for server, warm in zip(servers, warmed, strict=True):
        with checks.section(f"{server.model}: chat"):
            warm.result()
            scenes.record_chat(fixture, server)
            if server.model in CHAT[:4]:
                scenes.record_decode(fixture, server)


def judge(fixture: Fixture, checks: Checks) -> None:
    for model in counters.STEPS:
        with checks.section(f"{model}: beside Nsight Compute"):
            counters.compare(fixture, checks, model)


if __name__ == "__main__":
    run(__doc__, {"record": record, "judge": judge})
