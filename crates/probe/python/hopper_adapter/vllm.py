"""The adapter for vLLM. It hooks the worker, which is in the process that has the GPU."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from . import shapes
from .adapter import Adapter, UnsupportedError

# An asynchronous output has this attribute until its tokens are counted.
UNCOUNTED = "_hopper_uncounted"


class Vllm(Adapter):
    name = "vllm"

    def attach(self) -> None:
        self.hooked: set[type] = set()
        # Warm-up runs made-up batches through the same methods.
        self.ready = False
        self.speculates = False
        # Only a pipeline needs its unfinished requests, to tell a bubble from an empty queue.
        self.unfinished: set[str] | None = None
        # The GPU worker's own module is slow to import, and the API server has no use for it.
        base = importlib.import_module("vllm.v1.worker.worker_base").WorkerBase
        self.hook(base, "__init__", before=self.hook_worker)

    def hook_worker(self, worker: Any, *_: Any, **__: Any) -> None:
        self.ready = False
        owner = type(worker)
        if owner in self.hooked:
            return
        self.hooked.add(owner)
        self.hook(owner, "load_model", after=self.loaded)
        self.hook(owner, "compile_or_warm_up_model", after=self.warmed_up)
        self.hook(owner, "execute_model", before=self.scheduled, after=self.returned)
        self.hook(owner, "execute_dummy_batch", before=self.dummy_step)
        self.hook(owner, "sleep", before=self.wait)
        # Before 0.11.1, execute_model samples too.
        if hasattr(owner, "sample_tokens"):
            self.hook(owner, "sample_tokens", after=self.returned)
        # An engine that runs in its caller's process has no loop, and sends no empty batch after the last request.
        client = getattr(sys.modules.get("vllm.v1.engine.core_client"), "InprocClient", None)
        if client:
            self.hook(client, "get_output", after=self.stepped)
            self.hook(client, "abort_requests", after=self.stepped)

    def stepped(self, _result: Any, client: Any, *_: Any, **__: Any) -> None:
        if not client.engine_core.scheduler.has_unfinished_requests():
            self.wait()

    def loaded(self, _result: None, worker: Any, *_: Any, **__: Any) -> None:
        config = worker.vllm_config
        parallel = config.parallel_config
        tensor = parallel.tensor_parallel_size * getattr(parallel, "prefill_context_parallel_size", 1)
        pipeline, data = parallel.pipeline_parallel_size, parallel.data_parallel_size
        group = tensor * pipeline
        self.speculates = config.speculative_config is not None
        self.unfinished = set() if pipeline > 1 else None
        self.describe(
            model=str(config.model_config.served_model_name)[:200],
            rank=parallel.data_parallel_rank * group + worker.rank % group,
            parallel={
                "tensor": tensor,
                "pipeline": pipeline,
                "data": data,
                "expert": tensor * data if parallel.enable_expert_parallel else 1,
            },
            **shapes.describe(lambda: read_models(worker)),
        )
        if runs_ray_graph(parallel):
            raise UnsupportedError("Ray's compiled graph calls the model past the worker")

    def warmed_up(self, *_: Any, **__: Any) -> None:
        self.ready = True
        self.wait()

    def scheduled(self, _worker: Any, scheduler_output: Any, *_: Any, **__: Any) -> None:
        if not self.ready:
            return
        batch = scheduler_output
        new, running = batch.scheduled_new_reqs, batch.scheduled_cached_reqs
        if self.unfinished is not None:
            self.unfinished -= batch.finished_req_ids
            self.unfinished.update(request.req_id for request in new)
        total, tokens = batch.total_num_scheduled_tokens, batch.num_scheduled_tokens
        if not total:
            # The scheduler sends an empty batch after the last request, to free it.
            if not self.unfinished:
                self.wait()
            return
        drafts = batch.scheduled_spec_decode_tokens
        all_drafts = sum(map(len, drafts.values())) if drafts else 0
        if total == len(tokens) + all_drafts and not new:
            self.step(len(tokens), all_drafts, (), running.num_computed_tokens)
            return
        cached = dict(zip(running.req_ids, running.num_computed_tokens, strict=True))
        cached.update((request.req_id, request.num_computed_tokens) for request in new)
        # A prompt with one token left runs as a decode does.
        prompts = {key: count for key, count in tokens.items() if count > 1 and count > 1 + len(drafts.get(key, ()))}
        prompts_cached = [cached.pop(key) for key in prompts]
        prompt_tokens = list(prompts.values())
        decodes = len(tokens) - len(prompts)
        self.step(decodes, total - sum(prompt_tokens) - decodes, prompt_tokens, [*cached.values(), *prompts_cached])

    def returned(self, output: Any, *_: Any, **__: Any) -> None:
        if output is None or not self.ready:
            return
        if not hasattr(output, "get_output"):
            self.count(output)
            return
        # The tokens are still on the GPU, and are counted when the engine fetches them. Outputs can wrap
        # one another, so the outermost is marked.
        setattr(output, UNCOUNTED, True)
        if type(output) not in self.hooked:
            self.hooked.add(type(output))
            self.hook(type(output), "get_output", after=self.fetched)

    def fetched(self, result: Any, output: Any) -> None:
        if vars(output).pop(UNCOUNTED, False):
            self.count(result)

    def count(self, output: Any) -> None:
        """A request in the middle of its prompt has an empty list of tokens."""
        sampled = output.sampled_token_ids
        if sampled:
            generated = sum(map(len, sampled))
            self.probe.hopper_tokens(generated, generated - sum(map(bool, sampled)) if self.speculates else 0)


def runs_ray_graph(parallel: Any) -> bool:
    if parallel.distributed_executor_backend != "ray":
        return False
    has_graph = hasattr(getattr(importlib.import_module("vllm.v1.executor"), "ray_utils", None), "RayWorkerWrapper")
    return has_graph and not getattr(importlib.import_module("vllm.envs"), "VLLM_USE_RAY_V2_EXECUTOR_BACKEND", False)


def read_models(worker: Any) -> list[shapes.Model]:
    config, runner = worker.vllm_config, worker.model_runner
    parallel = config.parallel_config
    stage = worker.rank // parallel.tensor_parallel_size % parallel.pipeline_parallel_size
    samples = config.model_config.runner_type == "generate" and stage == parallel.pipeline_parallel_size - 1
    models = [shapes.Model(worker.get_model(), read_experts, read_attention, samples)]
    proposer = getattr(runner, "speculator", None) or getattr(runner, "drafter", None)
    if hasattr(getattr(proposer, "model", None), "named_modules"):
        models.append(shapes.Model(proposer.model, read_experts, read_attention, samples, draft=True))  # type: ignore[union-attr]
    return models


def read_experts(module: Any) -> shapes.Experts:
    config = module.moe_config
    return shapes.Experts(
        total=config.num_experts,
        local=config.num_local_experts,
        chosen=config.experts_per_token,
        hidden=config.hidden_dim,
        intermediate=module.intermediate_size_per_partition,
        gated=getattr(config, "is_act_and_mul", True),
    )


def read_attention(module: Any) -> shapes.Attention | None:
    kinds = shapes.kinds(module)
    if "AttentionLayerBase" not in kinds or "MambaBase" in kinds:
        return None
    cache_bits = {"auto": 16, "bfloat16": 16, "float16": 16, "fp8": 8, "fp8_e4m3": 8, "fp8_e5m2": 8}
    cache = cache_bits.get(module.kv_cache_dtype)
    if kinds[0] == "MLAAttention" and not getattr(module, "use_sparse", False):
        rope, rank = module.qk_rope_head_dim, module.kv_lora_rank
        key = module.qk_nope_head_dim + rope
        return shapes.Attention(module.num_heads, 1, key, module.v_head_dim, (rank + rope, rank), None, cache)
    # In 0.11.0 latent attention has this class too, and does not tell its sizes.
    if kinds[0] == "Attention" and module.attn_type == "decoder" and not getattr(module, "use_mla", False):
        value = getattr(module, "head_size_v", module.head_size)
        heads = module.num_heads, module.num_kv_heads
        return shapes.Attention(*heads, module.head_size, value, None, module.sliding_window, cache)
    raise UnsupportedError(kinds[0])


load = Vllm.load
