"""One server on loopback, with or without a probe. It is SGLang where that is installed, or else vLLM."""

import collections
import contextlib
import importlib.util
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.request import Request

import psutil
from prometheus_client.parser import text_string_to_metric_families

from ..fixture import LOOPBACK, Fixture, wait_for
from . import sglang
from .models import folder_of, options_of

ENGINE = "sglang" if importlib.util.find_spec("sglang") else "vllm"

# These are the options of `hopper-exporter run` for each group of servers. The control is a second plain group.
GROUPS: dict[str, list[str] | None] = {"plain": None, "control": None, "probe": [], "cupti": ["--cupti"]}
# These keep vLLM off the network, and off the libraries that would compile kernels in service.
ENVIRONMENT = {
    **dict.fromkeys(("VLLM_HOST_IP", "VLLM_LOOPBACK_IP"), "127.0.0.1"),
    **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo"),
    **dict.fromkeys(("VLLM_NO_USAGE_STATS", "HF_HUB_OFFLINE"), "1"),
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
    "PYTHONHASHSEED": "0",
}
# These let several servers share a card. Compilation, graphs and scheduling are as by default.
OPTIONS = "--load-format=dummy --max-model-len=4096 --gpu-memory-utilization=0.02 --disable-uvicorn-access-log".split()
# Two ranks then share a card. vLLM must be patched to allow it, and to give each rank an NCCL_HOSTID of its own.
ONE_GPU = ("--device-ids=0,0", "--distributed-executor-backend=mp")
START_SECONDS = 400
# This is the engine's own count of its steps.
STEPS = {"vllm": "iteration_tokens_total_count", "sglang": "cuda_graph_passes_total"}[ENGINE]


class Server:
    def __init__(
        self,
        fixture: Fixture,
        model: str,
        group: str,
        cache_gib: float = 1,
        options: Sequence[str] = (),
        name: str = "",
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.name = name or model
        self.group = group
        self.socket = fixture.path("sock")
        self.log = fixture.out / f"{self.name}-{group}.log"
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        run = [] if (tracer := GROUPS[group]) is None else [fixture.binary, "run", *tracer, "--"]
        command = sglang.command if ENGINE == "sglang" else vllm_command
        serve = [sys.executable, *command(folder_of(model), cache_gib), f"--served-model-name={model}"]
        serve += ["--host=127.0.0.1", f"--port={self.port}", *options_of(model), *options]
        variables = os.environ | ENVIRONMENT | sglang.environment(fixture.path("store"))
        variables |= {"HOPPER__PROBE__SOCKET": str(self.socket), **(environment or {})}
        with self.log.open("ab") as output:
            self.process = fixture.start(run + serve, self.log, env=variables, stdout=output, start_new_session=True)
        fixture.callback(self.stop)

    def open(self, route: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}{route}", data, {"Content-Type": "application/json"})
        return LOOPBACK.open(request, timeout=120)

    def await_ready(self) -> None:
        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.model}, {self.group}, ended:\n{self.log.read_text()[-2500:]}")
            with contextlib.suppress(OSError), self.open("/health"):
                return True
            return False

        wait_for(f"{self.model} server", ready, START_SECONDS, 0.5)

    def complete(self, prompts: list[list[int]], tokens: int, **options: object) -> Any:
        with self.open("/v1/completions", completion(prompts, tokens) | options) as response:
            return json.load(response)

    def token_times(self, prompt: list[int], tokens: int) -> list[float]:
        """Returns when each token of one streamed answer arrived."""
        with self.open("/v1/completions", completion([prompt], tokens) | {"stream": True}) as response:
            return [time.perf_counter() for line in response if line.startswith(b"data: {")]

    def counts(self) -> dict[str, float]:
        """Returns the engine's own counters, without their prefix."""
        with self.open("/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        counts: dict[str, float] = collections.defaultdict(float)
        for sample in (sample for family in families for sample in family.samples):
            if sample.name.startswith(f"{ENGINE}:") and sample.name.endswith(("_total", "_count", "_sum")):
                name = sample.name.removeprefix(f"{ENGINE}:")
                counts[name] += sample.value
                if "mode" in sample.labels:
                    counts[f"{name}:{sample.labels['mode']}"] += sample.value
        return counts

    def steps(self) -> float:
        return self.counts()[STEPS]

    def engine(self) -> psutil.Process:
        """Returns the process that drives the GPU."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        return max(children, key=lambda child: child.memory_info().rss)

    def stop(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def vllm_command(folder: Path, cache_gib: float) -> list[str]:
    serve = ["-m", "vllm.entrypoints.cli.main", "serve", str(folder), *OPTIONS, "--max-num-seqs=128"]
    return [*serve, f"--kv-cache-memory-bytes={int(cache_gib * 2**30)}"]


def completion(prompts: list[list[int]], tokens: int) -> dict[str, object]:
    return {"prompt": prompts, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
