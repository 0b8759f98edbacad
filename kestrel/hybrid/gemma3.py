"""Gemma 3: five layers with a sliding window to each one with full attention (appendix 35)."""

import math
from dataclasses import dataclass

from kestrel.hybrid.config import (
    FULL,
    WINDOW,
    HybridConfig,
    Written,
    take_kinds,
    take_section,
    take_sizes,
)
from kestrel.hybrid.model import Attention, HybridModel, Layer
from kestrel.kernels.interface import Array
from kestrel.model.config import _refuse_the_rest, _require, _take_number

DEFAULTS = {  # a multimodal folder states few of its text model's settings
    "vocab_size": 262_208,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131_072,
    "tie_word_embeddings": True,
}
GELU = "gelu_pytorch_tanh"


@dataclass(frozen=True, kw_only=True)
class Gemma3Config(HybridConfig):
    rope_slower: float  # positions are divided by this, in the layers with full attention
    window_rope: tuple[float, float]  # the theta and the divisor of the other layers
    score_divisor: float  # scores are divided by its root, and not by that of head_dim


def read_config(options: Written) -> Gemma3Config:
    sizes, pattern = take_sizes(options), _take_number(options, "sliding_window_pattern", 6)
    _require("hidden_activation", options.pop("hidden_activation", GELU), GELU)
    options.pop("cache_implementation", None)
    ropes = take_section(options, "rope_parameters")  # version 4 of transformers has the others
    full = {"rope_theta": options.pop("rope_theta", 1e6)} | take_section(ropes, FULL)
    local = {"rope_theta": options.pop("rope_local_base_freq", 1e4)} | take_section(ropes, WINDOW)
    theta, slower = _take_rope(full | take_section(options, "rope_scaling"))
    layers = range(1, sizes["num_layers"] + 1)
    config = Gemma3Config(
        **sizes,
        mlp_size=_take_number(options, "intermediate_size"),
        norm_eps=_take_number(options, "rms_norm_eps", 1e-6, float),
        kinds=take_kinds(options, WINDOW, [layer % pattern == 0 for layer in layers]),
        window=_take_number(options, "sliding_window", 4096),
        rope_theta=theta,
        rope_slower=slower,
        window_rope=_take_rope(local),
        score_divisor=_take_number(options, "query_pre_attn_scalar", 256, float),
    )
    _refuse_the_rest(ropes | options)
    return config


def _take_rope(rope: Written) -> tuple[float, float]:
    kind = rope.pop("rope_type", rope.pop("type", "default"))
    _require("rope_scaling with rope_type", kind, "default", "linear")
    slower = _take_number(rope, "factor", kind=float) if kind == "linear" else 1.0
    theta = _take_number(rope, "rope_theta", kind=float)
    _refuse_the_rest(rope)
    return theta, slower


class Gemma3(HybridModel):
    runs, norm_offset = ("window_attention", "geglu"), 1

    def load_layer(self, index: int) -> Layer:
        c = self.config
        rope = (c.rope_theta, c.rope_slower) if c.kinds[index] == FULL else c.window_rope
        query_norm, key_norm = self.head_norms(index, "{}_norm")
        query_norm *= math.sqrt(c.head_dim / c.score_divisor)  # attention divides by head_dim's
        norms = query_norm, key_norm
        return Layer(
            self.norm(index, "input_layernorm"),
            Attention(self, index, self.projections(index), norms, self.angles(*rope)),
            self.output(index, "self_attn.o_proj", c.num_heads * c.head_dim),
            self.norm(index, "pre_feedforward_layernorm"),
            *self.mlp(index),
            [self.norm(index, f"post_{half}_layernorm") for half in ("attention", "feedforward")],
        )

    def embed(self, token_ids: Array, out: Array) -> None:
        super().embed(token_ids, out)
        out *= math.sqrt(self.config.hidden_size)

    def activate(self, gate_up: Array, out: Array) -> None:
        self.hybrid_kernels.geglu(gate_up, out)
