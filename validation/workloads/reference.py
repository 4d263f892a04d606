"""The reference workload: layers shaped like Llama-3-8B's, with no RoPE and no output head."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F

from . import Step, random, stepper

HIDDEN = 4096
HEADS = 32
KV_HEADS = 8
HEAD = 128
MLP = 14336
CONTEXT = 1024
SHAPES = [((HEADS + 2 * KV_HEADS) * HEAD, HIDDEN), (HIDDEN, HIDDEN), (2 * MLP, HIDDEN), (HIDDEN, MLP)]


@functools.cache
def weights(layers: int) -> list[list[torch.Tensor]]:
    torch.manual_seed(0)
    return [[random(*shape, scale=0.02) for shape in SHAPES] for _ in range(layers)]


def model(rows: int, layers: int, attend: Callable[[torch.Tensor], torch.Tensor]) -> Step:
    stack = weights(layers)
    torch.manual_seed(rows)
    tokens = random(rows, HIDDEN)
    gain = torch.ones(HIDDEN, device="cuda", dtype=torch.bfloat16)

    def forward() -> torch.Tensor:
        x = tokens
        for qkv, o_proj, gate_up, down in stack:
            x = x + F.linear(attend(F.linear(F.rms_norm(x, (HIDDEN,), gain), qkv)), o_proj)
            gate, up = F.linear(F.rms_norm(x, (HIDDEN,), gain), gate_up).chunk(2, dim=-1)
            x = x + F.linear(F.silu(gate) * up, down)
        return x

    return forward


def decode(rows: int, graph: bool = True, layers: int = 32, ahead: bool = False) -> Step:
    torch.manual_seed(1)
    keys, values = (random(rows, KV_HEADS, CONTEXT, HEAD) for _ in range(2))

    def attend(qkv: torch.Tensor) -> torch.Tensor:
        query = qkv[:, :HIDDEN].reshape(rows, KV_HEADS, HEADS // KV_HEADS, HEAD)
        return F.scaled_dot_product_attention(query, keys, values).reshape(rows, HIDDEN)

    return stepper(model(rows, layers, attend), graph, ahead)


def prefill(rows: int = 4096, graph: bool = True, layers: int = 32) -> Step:
    def attend(qkv: torch.Tensor) -> torch.Tensor:
        heads = qkv.view(1, rows, -1, HEAD).transpose(1, 2)
        query, keys, values = heads.split([HEADS, KV_HEADS, KV_HEADS], dim=1)
        output = F.scaled_dot_product_attention(query, keys, values, is_causal=True, enable_gqa=True)
        return output.transpose(1, 2).reshape(rows, HIDDEN)

    return stepper(model(rows, layers, attend), graph)
