"""The measured fill in steady decode under vLLM, beside the one from Nsight Compute's counts of the same step.

The two cannot share a process, so each runs in one of its own. All start side by side, and then run in turn.
"""

import os
import subprocess
import sys

from ..checks import Checks, run
from ..daemon import OFTEN, Daemon
from ..fill import explain_alone, measured_fill
from ..fixture import Fixture, wait_for
from ..nsight import OPTIONS, read_export
from .models import MODELS, folder_of
from .server import ENVIRONMENT

SCENES = {
    "flash": ("llama", "default"),
    "triton": ("llama", "TRITON_ATTN"),
    "moe": ("qwen-moe", "default"),
    "gpt-oss": ("gpt-oss", "default"),
}
LAYERS = 4
REQUESTS = 9
CONTEXT = 833
SECONDS = 6
OPERATIONS = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
ACTIVE = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"
ELAPSED = "sm__cycles_elapsed.sum"
# This is the data sheet's, for one SM.
OPERATIONS_PER_CYCLE = 4096


class Decoder:
    def __init__(self, fixture: Fixture, scene: str, profiled: bool) -> None:
        model, backend = SCENES[scene]
        self.socket = fixture.path("sock")
        self.export = (fixture.out / f"{scene}.csv").resolve()
        self.log = fixture.out / f"{scene}-{'nsight' if profiled else 'probe'}.log"
        wrapper = [fixture.binary, "run", "--"]
        if profiled:
            wrapper = ["ncu", *OPTIONS, "--metrics", f"{OPERATIONS},{ACTIVE},{ELAPSED}", "--log-file", str(self.export)]
            wrapper += ["-k", "regex:nvjet|device_kernel|gemm|Kernel2|fused_moe_kernel|unified_attention|matmul_ogs"]
        script = [sys.executable, "-m", "validation.workloads.engine_decode", str(folder_of(model, LAYERS))]
        script += [str(REQUESTS), str(CONTEXT), backend, str(0 if profiled else SECONDS)]
        own = {"HOPPER__PROBE__SOCKET": str(self.socket), "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
        with self.log.open("ab") as output:
            environment = os.environ | ENVIRONMENT | own
            self.process = fixture.start(
                wrapper + script, self.log, env=environment, stdin=subprocess.PIPE, stdout=output
            )

    def await_ready(self) -> None:
        wait_for("start", lambda: self.process.poll() is not None or "\nready\n" in self.log.read_text(), 300)

    def run(self) -> None:
        self.process.communicate(b"\n", timeout=90)
        if self.process.returncode:
            raise RuntimeError(self.log.read_text()[-1500:])


def useful_operations(model: str) -> float:
    """Returns those of one step, from the model's configuration."""
    config = MODELS[model]
    width, head = config["hidden_size"], config["head_dim"]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    mlp = 3 * config["intermediate_size"]
    if chosen := config.get("num_experts_per_tok"):
        router = config.get("num_experts") or config["num_local_experts"]
        mlp = 3 * chosen * config.get("moe_intermediate_size", config["intermediate_size"]) + router
    # Every second layer has the window.
    keys = (CONTEXT + config.get("sliding_window", CONTEXT)) / 2
    layer = width * (2 * (heads + kv_heads) * head + mlp) + keys * heads * 2 * head
    return float(2 * REQUESTS * (LAYERS * layer + width * config["vocab_size"]))


def decode(fixture: Fixture, checks: Checks) -> None:
    pairs = {scene: (Decoder(fixture, scene, True), Decoder(fixture, scene, False)) for scene in SCENES}
    for pair in pairs.values():
        for decoder in pair:
            decoder.await_ready()
    for scene, (profiled, probed) in pairs.items():
        with checks.section(f"steady decode, {scene}"):
            with Daemon(fixture, probed.socket, OFTEN, record=f"fill-{scene}") as daemon:
                wait_for("probe", lambda: daemon.scrape().get("source_up", source="probe"))
                probed.run()
            gpu = explain_alone(fixture, daemon.recording)
            fill = measured_fill(gpu)
            checks.note("measured fill", fill, gpu.get("no_measured_fill", ""))
            checks.equal("kernels in doubt", gpu.get("fill_in_doubt") or [], [])
            profiled.run()
            kernels = read_export(profiled.export)
            useful = useful_operations(SCENES[scene][0])
            cycles = sum(kernel[ACTIVE] / 100 * kernel[ELAPSED] for kernel in kernels)
            checks.near("by counted cycles", fill, useful / OPERATIONS_PER_CYCLE / cycles, 0.05)
            checks.note("by counted operations", useful / sum(kernel[OPERATIONS] for kernel in kernels))


if __name__ == "__main__":
    run(__doc__, {"decode": decode})
