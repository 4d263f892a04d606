"""Looks in an engine's source for all that its adapter hooks and reads. It imports nothing, and needs no GPU.

    pip download --no-deps vllm==0.36.0 && unzip -q vllm-*.whl '*.py' -d vllm-0.36.0
    python3 -m validation.hook_points vllm-0.36.0

It shows that the names are there, and not that they still mean the same. Only `validation.adapters` shows that.
"""

import argparse
import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# For each engine and each thing that its adapter tells: a class or a file, and the members that it must have.
# `a(b)` is a method with these first parameters, and `A|B` is either class.
NEEDS = {
    "vllm": {
        "steps": {
            "v1/worker/worker_base.py:WorkerBase": "__init__",
            "v1/worker/gpu_worker.py:Worker": "load_model compile_or_warm_up_model execute_model(scheduler_output)"
            " execute_dummy_batch sleep rank vllm_config",
            "SchedulerOutput": "scheduled_new_reqs scheduled_cached_reqs finished_req_ids num_scheduled_tokens"
            " total_num_scheduled_tokens scheduled_spec_decode_tokens",
            "InprocClient": "get_output abort_requests engine_core",
            "SchedulerInterface": "has_unfinished_requests",
            "NewRequestData": "req_id num_computed_tokens",
            "CachedRequestData": "req_ids num_computed_tokens",
            "ModelRunnerOutput": "sampled_token_ids",
            "AsyncModelRunnerOutput": "get_output()",
            "VllmConfig": "parallel_config speculative_config model_config",
            "ModelConfig": "served_model_name",
            "ParallelConfig": "tensor_parallel_size pipeline_parallel_size data_parallel_size data_parallel_rank"
            " enable_expert_parallel distributed_executor_backend",
        },
        "shapes": {
            "v1/worker/gpu_worker.py:Worker": "model_runner get_model",
            "ModelConfig": "runner_type",
            "LinearBase": "input_size output_size",
            "VocabParallelEmbedding": "num_embeddings_per_partition embedding_dim",
            "Attention": "attn_type num_heads num_kv_heads head_size sliding_window kv_cache_dtype",
        },
        "experts": {
            "RoutedExperts|FusedMoE": "top_k moe_config intermediate_size_per_partition",
            "FusedMoEConfig": "num_experts num_local_experts experts_per_token hidden_dim",
        },
        "latent attention": {
            "MLAAttention": "num_heads qk_rope_head_dim qk_nope_head_dim kv_lora_rank v_head_dim kv_cache_dtype",
        },
    },
    "sglang": {
        "steps": {
            "srt/managers/scheduler.py:Scheduler": "run_event_loop() run_batch(batch) on_idle pause_generation"
            " process_batch_result(batch,result) is_generation spec_algorithm",
            "ParallelState|Parallel": "tp_rank tp_size pp_rank pp_size dp_rank dp_size attn_dp_rank attn_dp_size"
            " moe_ep_size",
            "srt/runtime_context.py:": "get_parallel get_serving get_spec",
            "ServerArgs|Serving|Spec": "served_model_name speculative_adaptive speculative_num_draft_tokens",
            "ScheduleBatch": "forward_mode reqs seq_lens_cpu decoding_reqs prefix_lens extend_lens",
            "ForwardMode": "DECODE EXTEND MIXED IDLE",
            "Req": "origin_input_ids output_ids",
            "GenerationBatchResult": "num_correct_drafts",
            "SpeculativeAlgorithm": "is_none is_ngram",
        },
        "shapes": {
            "srt/managers/scheduler.py:Scheduler": "tp_worker draft_worker",
            "TpModelWorker": "model_runner",
            "ModelRunner": "model kv_cache_dtype",
            "LinearBase": "input_size output_size",
            "VocabParallelEmbedding": "num_embeddings_per_partition embedding_dim",
            "RadixAttention": "attn_type is_cross_attention use_irope sliding_window_size tp_q_head_num tp_k_head_num"
            " qk_head_dim v_head_dim",
        },
        "experts": {
            "FusedMoE": "num_experts num_local_experts top_k hidden_size intermediate_size_per_partition"
            " moe_runner_config",
        },
    },
}
PLUGIN_GROUPS = {"vllm": "vllm.general_plugins", "sglang": "sglang.srt.plugins"}
# These have classes of the same names, for other models and devices.
ELSEWHERE = re.compile(r"(^|/)(models|multimodal_gen|third_party|hardware_backend|test)/")


class Source:
    def __init__(self, package: Path) -> None:
        paths = {str(path.relative_to(package)): path for path in sorted(package.rglob("*.py"))}
        self.texts = {name: path.read_text("utf-8") for name, path in paths.items() if not ELSEWHERE.search(name)}
        self.files = defaultdict(list)
        for file, text in self.texts.items():
            for name in re.findall(r"^class (\w+)", text, re.MULTILINE):
                self.files[name].append(file)

    def members(self, place: str, seen: tuple[str, ...] = ()) -> set[str]:
        """Returns the members of a class and of its bases, with each method also under its first parameters."""
        only, _, name = place.rpartition(":")
        if not name:
            return set(re.findall(r"^def (\w+)", self.texts.get(only, ""), re.MULTILINE))
        found: set[str] = set()
        for file in (file for file in self.files[name] if only in ("", file) and name not in seen):
            for node in ast.parse(self.texts[file]).body:
                if isinstance(node, ast.ClassDef) and node.name == name:
                    found.update(own_members(node))
                    found.update(*(self.members(ast.unparse(base), (*seen, name)) for base in node.bases))
        return found

    def missing(self, needs: dict[str, str]) -> Iterator[str]:
        for places, wanted in needs.items():
            members = set().union(*map(self.members, places.split("|")))
            if not members:
                yield places
            else:
                yield from (f"{one} in {places}" for one in wanted.split() if one not in members)


def own_members(owner: ast.ClassDef) -> Iterator[str]:
    for node in owner.body:
        if isinstance(node, ast.FunctionDef):
            parameters = [parameter.arg for parameter in node.args.args[1:]]
            yield node.name
            yield from (f"{node.name}({','.join(parameters[:count])})" for count in range(len(parameters) + 1))
        elif isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target)
        elif isinstance(node, ast.Assign):
            yield from map(ast.unparse, node.targets)
    for part in ast.walk(owner):
        if isinstance(part, ast.Attribute) and ast.unparse(part.value) == "self":
            yield part.attr


def lacks(package: Path) -> dict[str, list[str]]:
    source, group = Source(package), PLUGIN_GROUPS[package.name]
    missing = {what: list(source.missing(needs)) for what, needs in NEEDS[package.name].items()}
    if not any(group in text for text in source.texts.values()):
        missing["steps"].append(f"the entry point {group}")
    return {what: names for what, names in missing.items() if names}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="holds the package vllm or sglang")
    failed = False
    for folder in parser.parse_args().folders:
        packages = [folder / name for name in NEEDS if (folder / name).is_dir()]
        if not packages:
            parser.error(f"{folder} holds neither vllm/ nor sglang/")
        for package in packages:
            missing = lacks(package)
            failed |= bool(missing)
            print("MISS" if missing else "ok  ", package)
            for what, names in missing.items():
                print(f"     for {what}: {', '.join(names)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
