"""The fill of attention, experts and DeepGEMM under vLLM, beside the operations that Nsight Compute counts.

The two cannot share a process, so each runs the same seeded steps in one of its own.
"""

import gzip
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ..checks import Checks
from ..daemon import OFTEN, Daemon, explain
from ..fixture import Fixture, wait_for
from ..nsight import OPTIONS, read_export
from .models import MODELS, folder_of
from .server import ENVIRONMENT

# DeepGEMM compiles each new shape for seconds, so its steps have no prompts to speak of.
STEPS = {
    **dict.fromkeys(("llama-fp8", "qwen-moe", "deepseek"), ("16x1002", "40x302", "700")),
    "qwen-block-fp8": ("16x2", "40x2"),
}
LAYERS = 2
METRICS = ["sm__ops_path_tensor_src_bf16_dst_fp32.sum", "sm__ops_path_tensor_src_fp8.sum"]
KERNELS = "regex:device_kernel|fused_moe_kernel|fp8_gemm"


class Steps:
    """One process that runs a model's steps when it is told to."""

    def __init__(self, fixture: Fixture, model: str, profiled: bool) -> None:
        self.model = model
        self.socket = fixture.path("sock")
        self.log = fixture.out / f"{model}-steps-{'nsight' if profiled else 'probe'}.log"
        wrapper = [fixture.binary, "run", "--"]
        if profiled:
            export = str((fixture.out / f"{model}-steps.csv").resolve())
            wrapper = ["ncu", *OPTIONS, "--metrics", ",".join(METRICS), "-k", KERNELS, "--log-file", export]
        script = [sys.executable, "-m", "validation.workloads.engine_steps", str(folder_of(model, LAYERS))]
        own = {"HOPPER__PROBE__SOCKET": str(self.socket), "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
        with self.log.open("ab") as output:
            self.process = fixture.start(
                [*wrapper, *script, *STEPS[model]],
                self.log,
                env=os.environ | ENVIRONMENT | own,
                stdin=subprocess.PIPE,
                stdout=output,
            )

    def await_ready(self) -> None:
        wait_for("start", lambda: self.process.poll() is not None or "\nready\n" in self.log.read_text(), 300)

    def run(self) -> None:
        self.process.communicate(b"\n", timeout=90)
        if self.process.returncode:
            raise RuntimeError(self.log.read_text()[-1500:])

    def record(self, fixture: Fixture) -> None:
        with Daemon(fixture, self.socket, OFTEN, record=f"{self.model}-steps") as daemon:
            wait_for("probe", lambda: daemon.scrape().get("source_up", source="probe"))
            self.run()
            time.sleep(0.2)


def useful_operations(model: str, step: str) -> dict[str, float]:
    """Returns those of one layer, by a part of its kernels' names."""
    config = MODELS[model]
    rows, *context = (int(size) for size in step.split("x"))
    pairs = rows * context[0] if context else rows * (rows + 1) / 2
    width = config["hidden_size"]
    heads = config["num_attention_heads"]
    head_sizes = 2 * config["head_dim"]
    if latent := config.get("kv_lora_rank"):
        head_sizes = config["qk_rope_head_dim"] + 2 * (latent if context else config["v_head_dim"])
    operations = {"FlashAttnFwdSm90": 2 * pairs * heads * head_sizes}
    if chosen := config.get("num_experts_per_tok"):
        operations["fused_moe_kernel"] = 2 * rows * chosen * 3 * width * config["moe_intermediate_size"]
    if "block" in model:
        projections = (2 * heads + 2 * config["num_key_value_heads"]) * config["head_dim"]
        operations["fp8_gemm"] = 2 * rows * width * (projections + 3 * config["intermediate_size"])
    return operations


def one_step(fixture: Fixture, recording: Path, rows: int) -> Path:
    """Writes the recording again with only the last timed step that has these rows."""
    with gzip.open(recording) as file:
        lines = [json.loads(line) for line in file]
    reports = [line for line in lines if "steps" in line.get("event", {})]

    def kinds(line: Any) -> list[Any]:
        found = line["event"]["steps"]["report"]["kinds"]
        return [kind for kind in found if kind.get("rows") == rows and kind.get("timed")]

    chosen = [line for line in reports if kinds(line)][-1]
    chosen["event"]["steps"]["report"]["kinds"] = kinds(chosen)
    path = fixture.path("jsonl")
    path.write_text("".join(json.dumps(line) + "\n" for line in lines if line is chosen or line not in reports))
    return path


def compare(fixture: Fixture, checks: Checks, model: str) -> None:
    counted = read_export(fixture.out / f"{model}-steps.csv")
    for index, step in enumerate(STEPS[model]):
        recording = one_step(fixture, fixture.out / f"{model}-steps.jsonl.gz", int(step.split("x")[0]))
        top_kernels = explain(fixture, recording, "--kernels=20")["top_kernels"]
        for name, useful in useful_operations(model, step).items():
            kernels = [kernel for kernel in counted if name in kernel["Kernel Name"]]
            per_step = len(kernels) // len(STEPS[model])
            executed = sum(kernel[metric] for kernel in kernels[index * per_step :][:per_step] for metric in METRICS)
            # The kernels of one kind are weighted by their operations, as the count is.
            ours = [kernel for kernel in top_kernels if name in kernel["name"]]
            sizes = [(kernel["features"] or 1) * (kernel["depth"] or 1) * kernel["launches"] for kernel in ours]
            fills = [kernel["fragment_fill"] for kernel in ours]
            fill = statistics.harmonic_mean(fills, sizes) if ours and all(fills) else None
            checks.near(f"{step}: {name}", fill, LAYERS * useful / executed, 0.02 if "x" in step else 0.1)
