"""Steps that are nothing but GEMMs, on a 6144 x 4096 weight."""

import ctypes
import itertools
import json
import time

import torch
import triton
import triton.language as tl

from . import Step, random, stepper

FEATURES = 6144
DEPTH = 4096
CALLS = 64
TILE = 64


@triton.jit  # type: ignore[untyped-decorator]
def rows_on_m_gemm(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, rows: int, N: tl.constexpr, K: tl.constexpr, T: tl.constexpr
) -> None:
    m = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    n = tl.program_id(1) * T + tl.arange(0, T)[None, :]
    total = tl.zeros((T, T), tl.float32)
    for start in range(0, K, T):
        k = start + tl.arange(0, T)
        total += tl.dot(tl.load(x + m * K + k[None, :], mask=m < rows, other=0.0), tl.load(w + n * K + k[:, None]))
    tl.store(y + m * N + n, total.to(tl.bfloat16), mask=m < rows)


def gemms(rows: int, kind: str) -> Step:
    """`kind` is bf16, fp16 or fp8 through cuBLAS, or triton: BF16 with the tokens on M."""
    dtype = {"fp16": torch.float16, "fp8": torch.float8_e4m3fn}.get(kind, torch.bfloat16)
    x = random(rows, DEPTH).to(dtype)
    w = random(FEATURES, DEPTH).to(dtype)
    y = random(rows, FEATURES)
    one = torch.ones((), device="cuda")

    def multiply() -> torch.Tensor:
        if kind == "fp8":
            return torch._scaled_mm(x, w.t(), one, one, out_dtype=torch.bfloat16)
        if kind == "triton":
            rows_on_m_gemm[triton.cdiv(rows, TILE), FEATURES // TILE](x, w, y, rows, FEATURES, DEPTH, TILE)
            return y
        return torch.nn.functional.linear(x, w)

    return stepper(lambda: [multiply() for _ in range(CALLS)][-1], graph=True)


def with_pauses(rows: int, kind: str) -> Step:
    """The GPU is idle for most of the time, and then has its full clock."""
    step = told(rows, kind)

    def late_step() -> torch.Tensor:
        time.sleep(0.005)
        return step()

    return late_step


def told(rows: int, kind: str) -> Step:
    """The same, with each step told through the step API. So no kernel's name or shape is needed."""
    probe = ctypes.CDLL(None)
    bits = 8 if kind == "fp8" else 16
    linear = {"name": "gemm", "layers": CALLS, "features": FEATURES, "depth": DEPTH, "math_bits": bits}
    step = gemms(rows, kind)
    if probe.hopper_engine(json.dumps({"name": "gemms", "version": "1", "linears": [linear]}).encode()):
        raise RuntimeError("the probe refuses the description")
    numbers = itertools.count()

    def told_step() -> torch.Tensor:
        probe.hopper_step(ctypes.c_uint64(next(numbers)), rows, 0, 0, None, None)
        return step()

    return told_step
