"""Runs chosen steps of vLLM in this process, eagerly and with few layers, for Nsight Compute or for the probe.

The arguments are the model's folder, and each step as REQUESTSxCONTEXT for decode or TOKENS for a prefill.
The steps start once a line has come on standard input.
"""

import itertools
import random
import sys
import time

import torch
from vllm import LLM, SamplingParams

# A probe with a short period has asked for the next step by then, and reported the last.
PAUSE_SECONDS = 0.4


def main(folder: str, *steps: str) -> None:
    sizes = [[int(size) for size in step.split("x")] for step in steps]
    engine = LLM(
        folder,
        load_format="dummy",
        enforce_eager=True,
        async_scheduling=False,
        enable_prefix_caching=False,
        max_model_len=1024,
        max_num_seqs=64,
        max_num_batched_tokens=max(64, *(size[0] * size[-1] if size[1:] else size[0] for size in sizes)),
        gpu_memory_utilization=0.01,
        kv_cache_memory_bytes=2**28,
    ).llm_engine
    chance = random.Random(0)
    numbers = itertools.count()

    def add(length: int, tokens: int) -> None:
        options = SamplingParams(max_tokens=tokens, temperature=0, ignore_eos=True)
        engine.add_request(
            str(next(numbers)), {"prompt_token_ids": chance.choices(range(3, 30_000), k=length)}, options
        )

    def finish() -> None:
        while engine.has_unfinished_requests():
            engine.step()

    def run(size: list[int], measured: bool) -> None:
        # A small step comes first and last, since the probe sees a step end only when the next begins.
        add(3, 1)
        finish()
        if size[1:]:
            for _ in range(size[0]):
                add(size[1] - 1, 2)
            engine.step()
        else:
            add(size[0], 1)
        if measured:
            time.sleep(PAUSE_SECONDS)
            torch.cuda.profiler.start()
        engine.step()
        torch.cuda.profiler.stop()
        time.sleep(3 * PAUSE_SECONDS * measured)
        add(3, 1)
        finish()
        time.sleep(3 * PAUSE_SECONDS * measured)

    for size in sizes:
        run(size, measured=False)
    print("ready", flush=True)
    sys.stdin.readline()
    for size in sizes:
        run(size, measured=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
