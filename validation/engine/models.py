"""Model folders that need no download. The engines fill the weights with seeded random numbers."""

import json
from pathlib import Path
from typing import Any

COMMON = {
    "hidden_act": "silu",
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-6,
    "torch_dtype": "bfloat16",
    "bos_token_id": 0,
    "eos_token_id": 1,
}


def decoder(family: str, vocabulary: int, layers: int, width: int, mlp: int, heads: tuple[int, int]) -> dict[str, Any]:
    return {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": family.lower().replace("moe", "_moe"),
        "vocab_size": vocabulary,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "head_dim": 128,
        **COMMON,
    }


LLAMA_8B = decoder("Llama", 128256, 32, 4096, 14336, (32, 8))
QWEN_14B = decoder("Qwen3", 151936, 40, 5120, 17408, (40, 8))
E4M3 = {"type": "float", "num_bits": 8, "symmetric": True}


def compressed(form: str, **group: object) -> dict[str, Any]:
    return {
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "format": form,
            "quantization_status": "compressed",
            "ignore": ["lm_head"],
            "config_groups": {"linear": {"targets": ["Linear"], **group}},
        }
    }


FP8 = compressed(
    "float-quantized",
    weights=E4M3 | {"strategy": "channel"},
    input_activations=E4M3 | {"strategy": "token", "dynamic": True},
)
INT4 = compressed(
    "pack-quantized", weights={"type": "int", "num_bits": 4, "symmetric": True, "strategy": "group", "group_size": 128}
)
BLOCK_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [128, 128]}
EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True}
DELTA_RULE = {
    "model_type": "qwen3_next",
    "head_dim": 256,
    "partial_rotary_factor": 0.25,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "num_experts": 64,
    "num_experts_per_tok": 10,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
LATENT = {
    "model_type": "deepseek_v2",
    "head_dim": 64,
    "q_lora_rank": None,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 64,
    "n_shared_experts": 2,
    "num_experts_per_tok": 6,
    "moe_intermediate_size": 1408,
    "first_k_dense_replace": 0,
    "moe_layer_freq": 1,
    "n_group": 1,
    "topk_group": 1,
    "topk_method": "greedy",
    "scoring_func": "softmax",
    "norm_topk_prob": False,
    "routed_scaling_factor": 1.0,
}
GPT_OSS = {
    "model_type": "gpt_oss",
    "head_dim": 64,
    "sliding_window": 128,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "swiglu_limit": 7.0,
    "attention_bias": True,
    "experts_per_token": 4,
    "max_position_embeddings": 131072,
    "quantization_config": {
        "quant_method": "mxfp4",
        "modules_to_not_convert": [
            "model.layers.*.self_attn",
            "model.layers.*.mlp.router",
            "model.embed_tokens",
            "lm_head",
        ],
    },
}
MODELS: dict[str, dict[str, Any]] = {
    "llama": LLAMA_8B,
    "llama-fp8": LLAMA_8B | FP8,
    "llama-int4": LLAMA_8B | INT4,
    # It has a quarter of the layers, and a draft model of one layer that guesses three tokens.
    "llama-eagle": LLAMA_8B | {"num_hidden_layers": 8},
    "llama-short": LLAMA_8B | {"num_hidden_layers": 8},
    # Qwen3-0.6B.
    "qwen-small": decoder("Qwen3", 151936, 28, 1024, 3072, (16, 8)) | {"tie_word_embeddings": True},
    "qwen-14b": QWEN_14B,
    "qwen-14b-fp8": QWEN_14B | FP8,
    # Qwen3-8B.
    "qwen-block-fp8": decoder("Qwen3", 151936, 36, 4096, 12288, (32, 8)) | {"quantization_config": BLOCK_FP8},
    # Qwen3-30B-A3B with half of its layers, so that two servers fit on a card.
    "qwen-moe": decoder("Qwen3Moe", 151936, 24, 2048, 6144, (32, 4)) | EXPERTS,
    # Qwen3-Next with a quarter of its layers and an eighth of its experts.
    "qwen-hybrid": decoder("Qwen3Next", 151936, 12, 2048, 5120, (16, 2)) | DELTA_RULE,
    # DeepSeek-V2-Lite with six layers, all with experts.
    "deepseek": decoder("DeepseekV2", 102400, 6, 2048, 10944, (16, 16)) | LATENT,
    # gpt-oss-20b.
    "gpt-oss": decoder("GptOss", 201088, 24, 2880, 2880, (64, 8)) | GPT_OSS,
}
# The compiler's cache is keyed by a model's path, so the folders outlast a run.
FOLDERS = Path.home() / ".cache/hopper-exporter/models"


def options_of(name: str) -> list[str]:
    """Returns the options that `vllm serve` needs for this model."""
    if name == "llama-eagle":
        draft = {"method": "eagle", "model": str(folder_of(name, layers=1)), "num_speculative_tokens": 3}
        return ["--speculative-config", json.dumps(draft)]
    return ["--gdn-prefill-backend=triton"] if name == "qwen-hybrid" else []


def folder_of(name: str, layers: int | None = None) -> Path:
    """Writes the model's folder, unless it is there. Each token is a word that spells its id."""
    import tokenizers

    folder = FOLDERS / (f"{name}-{layers}" if layers else name)
    if not folder.exists():
        folder.mkdir(parents=True)
        words = {f"t{token}": token for token in range(MODELS[name]["vocab_size"])}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="t2"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        tokenizer.save(str(folder / "tokenizer.json"))
        special = {f"{role}_token": f"t{token}" for token, role in enumerate(("bos", "eos", "unk"))}
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **special})
        )
        (folder / "config.json").write_text(
            json.dumps(MODELS[name] | ({"num_hidden_layers": layers} if layers else {}))
        )
    return folder
