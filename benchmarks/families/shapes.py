"""The sizes in five published models' `config.json`, and seeded random weights to fill them."""

from pathlib import Path
from typing import Any

import torch
import transformers

GEMMA = {
    "model_type": "gemma3_text", "vocab_size": 262_144, "max_position_embeddings": 32_768,
    "num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 256, "sliding_window": 512,
}  # fmt: skip
SHAPES: dict[str, dict[str, Any]] = {
    "gemma-3-270m": {
        **GEMMA, "num_hidden_layers": 18, "hidden_size": 640, "intermediate_size": 2048,
    },
    "gemma-3-1b": {
        **GEMMA, "num_hidden_layers": 26, "hidden_size": 1152, "intermediate_size": 6912,
    },
    "lfm2-350m": {
        "model_type": "lfm2", "vocab_size": 65_536, "max_position_embeddings": 128_000,
        "num_hidden_layers": 16, "hidden_size": 1024, "intermediate_size": 6656,
        "num_attention_heads": 16, "num_key_value_heads": 8,
        "full_attn_idxs": [2, 5, 8, 10, 12, 14],
    },
    "qwen3.5-0.8b": {
        "model_type": "qwen3_5_text", "vocab_size": 248_320, "max_position_embeddings": 262_144,
        "num_hidden_layers": 24, "hidden_size": 1024, "intermediate_size": 3584,
        "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 16, "tie_word_embeddings": True,
    },
    "qwen3-30b-a3b": {
        "model_type": "qwen3_moe", "vocab_size": 151_936, "max_position_embeddings": 40_960,
        "num_hidden_layers": 48, "hidden_size": 2048, "intermediate_size": 6144,
        "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128,
        "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
        "norm_topk_prob": True,
    },
}  # fmt: skip


def first_layers(shape: dict[str, Any], layers: int) -> dict[str, Any]:
    """The vocabulary shrinks too, so that the output head keeps its share of a decode step."""
    vocab_size = shape["vocab_size"] * layers // shape["num_hidden_layers"] // 64 * 64
    return shape | {"num_hidden_layers": layers, "vocab_size": vocab_size}


@torch.no_grad()
def save_random(shape: dict[str, Any], folder: Path) -> None:
    """Save a bf16 checkpoint as transformers does."""
    config = transformers.AutoConfig.for_model(**shape)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.to_empty(device="cpu").tie_weights()
    random = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.fill_(1)
            continue
        # With small embeddings, every token would be routed to the same few experts.
        large = "embed_tokens" in name and not config.tie_word_embeddings
        weight.normal_(0, 1 if large else 0.02, generator=random)
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
