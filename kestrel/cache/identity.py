"""All that a block's KV depends on, apart from its tokens and its tenant (day 27).

Stored blocks are found by a hash of this, so a change to a key or a value turns them all into
misses. Each key is therefore written out. A new one may appear only when its option is in use.
"""

from typing import Any

from kestrel.model.config import ModelConfig

CONFIG_KEYS = (
    *("vocab_size", "hidden_size", "mlp_size", "num_layers", "num_heads", "num_kv_heads"),
    *("head_dim", "max_len", "norm_eps", "rope_theta", "rope_scaling", "head_norm", "tied"),
)
KEYS_IF_IN_USE = "qkv_bias", "unrotated", "experts"
SCALING_KEYS = "factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"
IN_MEMORY = "not hashed, since no block leaves this engine"


def identity(
    weights: str,
    config: ModelConfig,
    dtype: str,
    block_size: int,
    numerics: str,
    parallel_size: int,
) -> dict[str, Any]:
    """`weights` is the checkpoint's digest, or IN_MEMORY."""
    settings = {key: getattr(config, key) for key in CONFIG_KEYS}
    settings |= {key: value for key in KEYS_IF_IN_USE if (value := getattr(config, key))}
    if config.rope_scaling:
        settings["rope_scaling"] = {key: getattr(config.rope_scaling, key) for key in SCALING_KEYS}
    return {
        "weights": weights,
        "config": settings,
        "dtype": dtype,
        "block_size": int(block_size),
        "numerics": numerics,
        "parallel_size": int(parallel_size),
    }
