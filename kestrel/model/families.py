"""The families of model that one forward pass runs, and all that differs between them (day 18)."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Family:
    """A model is a Llama, but for these."""

    architecture: str
    head_norm: bool = False  # each query and key head is normalised before RoPE
    qkv_bias: bool = False  # a bias is added to the queries, keys and values
    # Its own options in `config.json`, and others whose default is not Llama's.
    defaults: dict[str, Any] = field(default_factory=dict)


QWEN = {"num_key_value_heads": 32, "use_sliding_window": False, "sliding_window": 4096}
FAMILIES = {
    "llama": Family("LlamaForCausalLM"),
    "mistral": Family(
        "MistralForCausalLM", defaults={"num_key_value_heads": 8, "sliding_window": 4096}
    ),
    "qwen2": Family("Qwen2ForCausalLM", qkv_bias=True, defaults=QWEN),
    "qwen3": Family("Qwen3ForCausalLM", head_norm=True, defaults=QWEN | {"head_dim": 128}),
    "qwen3_moe": Family(
        "Qwen3MoeForCausalLM",
        head_norm=True,
        defaults=QWEN | {"num_key_value_heads": 4, "moe_intermediate_size": 768},
    ),
    "smollm3": Family(
        "SmolLM3ForCausalLM",
        defaults={
            "no_rope_layer_interval": 4,  # every fourth layer has no RoPE
            "num_key_value_heads": 4,
            "rope_theta": 2_000_000.0,
            "tie_word_embeddings": True,
            "use_sliding_window": False,
            "sliding_window": None,
        },
    ),
}
