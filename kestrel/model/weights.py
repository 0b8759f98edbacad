"""Turn a checkpoint's tensors into the form that a kernel set reads (day 18)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kestrel.kernels.floats import stack, to_float32
from kestrel.kernels.interface import Array, Kernels, Matrix
from kestrel.model.checkpoint import Checkpoint


@dataclass(frozen=True)
class Layer:
    """Matrices that read the same input are stacked, so that one product serves them all."""

    attention_norm: Array
    qkv: Matrix
    head_norm: Array | None  # [query heads + key heads, head_dim]
    output: Matrix
    mlp_norm: Array
    gate_up: Matrix
    down: Matrix


@dataclass(frozen=True)
class Weights:
    """All of a model's weights, as a kernel set reads them."""

    embedding: Matrix
    layers: list[Layer]
    final_norm: Array
    head: Matrix
    qkv_biases: tuple[Array, ...] = ()  # one for each layer, in a family that has them


LoadLayer = Callable[[Checkpoint, Kernels, int], Layer]


def upload_scale(kernels: Kernels, scale: np.ndarray) -> Array:
    return kernels.upload(to_float32(scale))


def load_layer(checkpoint: Checkpoint, kernels: Kernels, index: int) -> Layer:
    """Read every tensor of one layer, and hand each to the kernel set."""

    def read(name: str, *shape: int) -> np.ndarray:
        return checkpoint.read(f"model.layers.{index}.{name}.weight", *shape)

    c = checkpoint.config
    heads = {"q": c.num_heads, "k": c.num_kv_heads, "v": c.num_kv_heads}
    qkv = [read(f"self_attn.{x}_proj", heads[x] * c.head_dim, c.hidden_size) for x in "qkv"]
    gate_up = [read(f"mlp.{x}_proj", c.mlp_size, c.hidden_size) for x in ("gate", "up")]
    head_norm = None
    if c.head_norm:
        scales = [np.tile(read(f"self_attn.{x}_norm", c.head_dim), (heads[x], 1)) for x in "qk"]
        head_norm = upload_scale(kernels, stack(scales))
    return Layer(
        attention_norm=upload_scale(kernels, read("input_layernorm", c.hidden_size)),
        qkv=kernels.pack(stack(qkv)),
        head_norm=head_norm,
        output=kernels.pack(read("self_attn.o_proj", c.hidden_size, c.num_heads * c.head_dim)),
        mlp_norm=upload_scale(kernels, read("post_attention_layernorm", c.hidden_size)),
        gate_up=kernels.pack(stack(gate_up)),
        down=kernels.pack(read("mlp.down_proj", c.hidden_size, c.mlp_size)),
    )


def load_weights(
    checkpoint: Checkpoint, kernels: Kernels, load_layer: LoadLayer = load_layer
) -> Weights:
    """Read a whole checkpoint, with `load_layer` for each layer."""
    config, layers = checkpoint.config, []
    # A quantised set balances the weights, and gives some matrices more bits (appendix 32).
    checkpoint = kernels.balanced(checkpoint) if hasattr(kernels, "balanced") else checkpoint
    plan_for = getattr(kernels, "plan_for", lambda *_: None)
    plan_for(config.matrix_shapes())
    embedding, head = _load_tables(checkpoint, kernels)
    for index in range(config.num_layers):
        plan_for(config.matrix_shapes(), (index + 0.5) / config.num_layers)
        layers.append(load_layer(checkpoint, kernels, index))
    final_norm = upload_scale(kernels, checkpoint.read("model.norm.weight", config.hidden_size))
    biased = range(config.num_layers if config.qkv_bias else 0)
    biases = tuple(_load_bias(checkpoint, kernels, index) for index in biased)
    checkpoint.refuse_unread()
    return Weights(embedding, layers, final_norm, head, biases)


def _load_tables(checkpoint: Checkpoint, kernels: Kernels) -> tuple[Matrix, Matrix]:
    """A tied model may store either table. A merged fine-tune says tied, and stores two."""
    c, names = checkpoint.config, ["model.embed_tokens.weight", "lm_head.weight"]
    if c.tied:
        names = [name for name in names if name in checkpoint.unread] or names
    tables = [checkpoint.read(name, c.vocab_size, c.hidden_size) for name in names]
    embedding = kernels.pack(tables[0])
    shared = len(tables) == 1 or np.array_equal(tables[0], tables[1])
    return embedding, embedding if shared else kernels.pack(tables[1])


def _load_bias(checkpoint: Checkpoint, kernels: Kernels, index: int) -> Array:
    c, layer = checkpoint.config, f"model.layers.{index}.self_attn"
    heads = {"q": c.num_heads, "k": c.num_kv_heads, "v": c.num_kv_heads}
    parts = [checkpoint.read(f"{layer}.{x}_proj.bias", heads[x] * c.head_dim) for x in "qkv"]
    return upload_scale(kernels, stack(parts))
