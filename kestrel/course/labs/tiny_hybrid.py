"""A tiny model with Qwen3.5's layers and random weights, for appendix 35's engine."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

VOCAB, WIDTH, HEADS = 256, 64, 2  # a head has WIDTH // HEADS dimensions, in both kinds of layer
CONFIG = {
    "model_type": "qwen3_5_text",
    "layer_types": ["linear_attention", "full_attention"],
    "num_hidden_layers": 2,
    "vocab_size": VOCAB,
    "tie_word_embeddings": True,
    **dict.fromkeys(("hidden_size", "intermediate_size"), WIDTH),
    **dict.fromkeys(("num_attention_heads", "linear_num_key_heads"), HEADS),
    **{"num_key_value_heads": 1, "linear_num_value_heads": HEADS},
    **dict.fromkeys(("head_dim", "linear_key_head_dim", "linear_value_head_dim"), WIDTH // HEADS),
}


def save_tiny_hybrid(folder: str | Path) -> None:
    """Write a checkpoint with one recurrent layer and one of full attention. It talks nonsense."""
    head, square = WIDTH // HEADS, (WIDTH, WIDTH)
    recurrent = {
        "in_proj_qkv.weight": (3 * WIDTH, WIDTH),
        "conv1d.weight": (3 * WIDTH, 1, 4),
        "norm.weight": (head,),
        **dict.fromkeys(("in_proj_z.weight", "out_proj.weight"), square),
        **dict.fromkeys(("in_proj_a.weight", "in_proj_b.weight"), (HEADS, WIDTH)),
        **dict.fromkeys(("A_log", "dt_bias"), (HEADS,)),
    }
    attention = {
        "q_proj": (2 * WIDTH, WIDTH),  # each head's query, and its gate
        "o_proj": square,
        **dict.fromkeys(("k_proj", "v_proj"), (head, WIDTH)),
        **dict.fromkeys(("q_norm", "k_norm"), (head,)),
    }
    both = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (WIDTH,))
    mlp = dict.fromkeys(("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"), square)
    shapes: dict[str, tuple[int, ...]] = {
        "embed_tokens.weight": (VOCAB, WIDTH),
        "norm.weight": (WIDTH,),
        **{f"layers.0.linear_attn.{name}": shape for name, shape in recurrent.items()},
        **{f"layers.1.self_attn.{name}.weight": shape for name, shape in attention.items()},
        **{f"layers.{n}.{name}.weight": s for n in (0, 1) for name, s in (both | mlp).items()},
    }
    random = np.random.default_rng(0)
    weights = {f"model.{name}": random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    weights["model.layers.0.linear_attn.A_log"] -= 5  # so that the state forgets slowly
    stored = {name: weight.astype(np.float32) for name, weight in weights.items()}
    safetensors.numpy.save_file(stored, Path(folder, "model.safetensors"))
    Path(folder, "config.json").write_text(json.dumps(CONFIG), "utf-8")
