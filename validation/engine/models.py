"""Model folders that need no download. vLLM fills the weights with seeded random numbers."""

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
E4M3 = {"type": "float", "num_bits": 8, "symmetric": True}
DYNAMIC_FP8 = {
    "quant_method": "compressed-tensors",
    "format": "float-quantized",
    "quantization_status": "compressed",
    "ignore": ["lm_head"],
    "config_groups": {
        "linear": {
            "targets": ["Linear"],
            "weights": E4M3 | {"strategy": "channel"},
            "input_activations": E4M3 | {"strategy": "token", "dynamic": True},
        }
    },
}
EXPERTS = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": True}
MODELS: dict[str, dict[str, Any]] = {
    "llama": LLAMA_8B,
    "llama-fp8": LLAMA_8B | {"quantization_config": DYNAMIC_FP8},
    # Qwen3-0.6B.
    "qwen-small": decoder("Qwen3", 151936, 28, 1024, 3072, (16, 8)) | {"tie_word_embeddings": True},
    # Qwen3-30B-A3B with half of its layers, so that two servers fit on a card.
    "qwen-moe": decoder("Qwen3Moe", 151936, 24, 2048, 6144, (32, 4)) | EXPERTS,
}


def folder_of(name: str, parent: Path) -> Path:
    """Writes the model's folder, unless it is there. Each token is a word that spells its id."""
    import tokenizers

    folder = parent / name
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
        (folder / "config.json").write_text(json.dumps(MODELS[name]))
    return folder
