"""Qwen3.5: three layers of the gated delta rule to each one with full attention (appendix 35)."""

from dataclasses import dataclass

import numpy as np

from kestrel.hybrid.config import FULL, HybridConfig, Written, take_kinds, take_section, take_sizes
from kestrel.hybrid.model import Attention, HybridModel, Layer, Mixer, Step
from kestrel.kernels.floats import to_float32
from kestrel.kernels.hybrid.shapes import DeltaRule
from kestrel.kernels.interface import Array
from kestrel.model.config import _refuse_the_rest, _require, _take_number, _take_rope

DEFAULTS = {
    "vocab_size": 248_320,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 32_768,
    "tie_word_embeddings": False,
}
FIXED = {"attn_output_gate": True, "mamba_ssm_dtype": "float32", "mlp_only_layers": []}


@dataclass(frozen=True, kw_only=True)
class Qwen35Config(HybridConfig):
    turned: int  # the dimensions of a head that have RoPE
    taps: int  # tokens that the convolution sees
    key_heads: int  # these four are the delta rule's
    value_heads: int
    key_dim: int
    value_dim: int


def read_config(options: Written) -> Qwen35Config:
    sizes, interval = take_sizes(options), _take_number(options, "full_attention_interval", 4)
    for name, value in FIXED.items():
        _require(name, options.pop(name, value), value)
    for name in ("mtp_num_hidden_layers", "mtp_use_dedicated_embeddings"):  # a head for guessing
        options.pop(name, None)
    rope = take_section(options, "rope_parameters") | take_section(options, "rope_scaling")
    for name in ("mrope_section", "mrope_interleaved"):  # in text, all three axes are the position
        rope.pop(name, None)
    share = _take_number(options, "partial_rotary_factor", 0.25, float)
    turned = int(sizes["head_dim"] * _take_number(rope, "partial_rotary_factor", share, float))
    options["rope_parameters"] = rope
    theta, sizes["rope_scaling"] = _take_rope(options)
    full = [layer % interval == 0 for layer in range(1, sizes["num_layers"] + 1)]
    config = Qwen35Config(
        **sizes,
        mlp_size=_take_number(options, "intermediate_size"),
        norm_eps=_take_number(options, "rms_norm_eps", 1e-6, float),
        rope_theta=theta,
        turned=turned,
        kinds=take_kinds(options, "linear_attention", full),
        taps=_take_number(options, "linear_conv_kernel_dim", 4),
        key_heads=_take_number(options, "linear_num_key_heads", 16),
        value_heads=_take_number(options, "linear_num_value_heads", 32),
        key_dim=_take_number(options, "linear_key_head_dim", 128),
        value_dim=_take_number(options, "linear_value_head_dim", 128),
    )
    if turned % 2 or not 0 < turned <= config.head_dim:
        raise ValueError("partial_rotary_factor must leave an even number of a head's dimensions.")
    if config.value_heads % config.key_heads:
        raise ValueError("linear_num_key_heads must divide linear_num_value_heads.")
    _refuse_the_rest(options)
    return config


class GatedDelta:
    """Its state is a matrix of keys by values for each head, and a short convolution's inputs."""

    def __init__(self, model: HybridModel, index: int) -> None:
        def read(name: str, *shape: int) -> np.ndarray:
            return model.read(index, f"linear_attn.{name}", *shape)

        c, self.kernels, self.hybrid_kernels = model.config, model.kernels, model.hybrid_kernels
        heads, values, upload = c.value_heads, c.value_heads * c.value_dim, model.kernels.upload
        width = 2 * c.key_heads * c.key_dim + values
        outputs = {"qkv": width, "z": values, "b": heads, "a": heads}
        inputs = [read(f"in_proj_{x}.weight", rows, c.hidden_size) for x, rows in outputs.items()]
        self.inputs = model.pack("qkv", *inputs)
        self.taps = upload(to_float32(read("conv1d.weight", width, 1, c.taps)[:, 0].T))
        rates = np.exp(to_float32(read("A_log", heads)).astype(np.float64))
        small = rates, read("dt_bias", heads), read("norm.weight", c.value_dim)
        rates, biases, norm = (upload(to_float32(each)) for each in small)
        self.rule = DeltaRule(c.key_heads, c.key_dim, c.value_dim, rates, biases, norm, c.norm_eps)
        self.inputs_at = model.add_state((c.taps - 1) * width)
        self.matrices_at = model.add_state(self.rule.state_size)
        self.projected = model.buffer("heads", sum(outputs.values()))
        self.qkv, self.mixed = model.buffer("convolved", width), model.buffer("mixed", values)

    def __call__(self, x: Array, step: Step) -> Array:
        projected, qkv, mixed = self.projected[: len(x)], self.qkv[: len(x)], self.mixed[: len(x)]
        k, state = self.hybrid_kernels, step.state
        self.kernels.matmul(x, self.inputs, projected)
        k.convolve(projected, self.taps, False, state, self.inputs_at, qkv)
        k.delta_rule(qkv, projected, self.rule, state, self.matrices_at, mixed)
        return mixed


class Qwen35(HybridModel):
    runs, norm_offset = ("convolve", "delta_rule", "partial_rope", "sigmoid_gate"), 1

    def load_layer(self, index: int) -> Layer:
        c = self.config
        mixer: Mixer
        if c.kinds[index] == FULL:
            both, *kv = self.projections(index, queries=2)  # each head's query, and then its gate
            by_head = both.reshape(c.num_heads, 2, c.head_dim, -1)
            query, gate = (by_head[:, half].reshape(-1, c.hidden_size) for half in (0, 1))
            angles = self.angles(c.rope_theta, dimensions=c.turned)
            norms = self.head_norms(index, "{}_norm")
            mixer = Attention(self, index, [query, *kv], norms, angles, gate)
            output = self.output(index, "self_attn.o_proj", c.num_heads * c.head_dim)
        else:
            mixer = GatedDelta(self, index)
            output = self.output(index, "linear_attn.out_proj", c.value_heads * c.value_dim)
        norms = [self.norm(index, f"{name}_layernorm") for name in ("input", "post_attention")]
        return Layer(norms[0], mixer, output, norms[1], *self.mlp(index))
