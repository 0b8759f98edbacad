"""LFM2: most layers mix tokens with a short convolution, between two gates (appendix 35)."""

from dataclasses import dataclass

from kestrel.base.rounding import round_up
from kestrel.hybrid.config import FULL, HybridConfig, Written, take_kinds, take_sizes
from kestrel.hybrid.model import Attention, HybridModel, Layer, Mixer, Step
from kestrel.kernels.floats import to_float32
from kestrel.kernels.interface import Array
from kestrel.model.config import _refuse_the_rest, _require, _take_list, _take_number, _take_rope

DEFAULTS = {
    "vocab_size": 65_536,
    "hidden_size": 2560,
    "intermediate_size": 12_288,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 128_000,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
}
UNREAD = (  # left from training. transformers does not read them either
    *("block_dim", "block_mlp_init_scale", "block_norm_eps", "block_out_init_scale", "num_heads"),
    *("block_use_xavier_init", "conv_dim", "conv_dim_out", "conv_use_xavier_init", "theta"),
)


@dataclass(frozen=True, kw_only=True)
class Lfm2Config(HybridConfig):
    taps: int  # tokens that the convolution sees


def read_config(options: Written) -> Lfm2Config:
    options["tie_word_embeddings"] = options.pop("tie_embedding", options["tie_word_embeddings"])
    sizes = take_sizes(options)
    for name in UNREAD:
        options.pop(name, None)
    for name in ("block_use_swiglu", "use_pos_enc"):
        _require(name, options.pop(name, True), True)
    layers = range(sizes["num_layers"])
    full = _take_list(options, "full_attn_idxs") if "full_attn_idxs" in options else layers
    theta, sizes["rope_scaling"] = _take_rope(options)
    config = Lfm2Config(
        **sizes,
        mlp_size=_take_mlp_size(options),
        norm_eps=_take_number(options, "norm_eps", 1e-5, float),
        rope_theta=theta,
        kinds=take_kinds(options, "conv", [index in full for index in layers]),
        taps=_take_number(options, "conv_L_cache", 3),
    )
    _refuse_the_rest(options)
    return config


def _take_mlp_size(options: Written) -> int:
    """The stated size is usually that of an MLP with no gate, which has two matrices, not three."""
    size = _take_number(options, "block_ff_dim", options.pop("intermediate_size"))
    multiplier = _take_number(options, "block_ffn_dim_multiplier", 1, float)
    multiple = _take_number(options, "block_multiple_of", 256)
    adjusted = round_up(int(multiplier * (2 * size // 3)), multiple)
    return adjusted if options.pop("block_auto_adjust_ff_dim", True) else size


class ShortConvolution:
    """Its state is the last `taps - 1` inputs of each channel."""

    def __init__(self, model: HybridModel, index: int) -> None:
        width, taps = model.config.hidden_size, model.config.taps
        self.kernels, self.hybrid_kernels = model.kernels, model.hybrid_kernels
        self.inputs = model.pack("qkv", model.read(index, "conv.in_proj.weight", 3 * width, width))
        stored = model.read(index, "conv.conv.weight", width, 1, taps)
        self.taps = self.kernels.upload(to_float32(stored[:, 0].T))
        self.at = model.add_state((taps - 1) * width)
        self.projected, self.mixed = model.buffer("heads", 3 * width), model.buffer("mixed", width)

    def __call__(self, x: Array, step: Step) -> Array:
        projected, mixed = self.projected[: len(x)], self.mixed[: len(x)]
        self.kernels.matmul(x, self.inputs, projected)
        self.hybrid_kernels.convolve(projected, self.taps, True, step.state, self.at, mixed)
        return mixed


class Lfm2(HybridModel):
    runs, final_norm_name = ("convolve",), "model.embedding_norm.weight"

    def load_layer(self, index: int) -> Layer:
        c = self.config
        mixer: Mixer
        if c.kinds[index] == FULL:
            qkv, norms = self.projections(index), self.head_norms(index, "{}_layernorm")
            mixer = Attention(self, index, qkv, norms, self.angles(c.rope_theta))
            output = self.output(index, "self_attn.out_proj", c.num_heads * c.head_dim)
        else:
            mixer = ShortConvolution(self, index)
            output = self.output(index, "conv.out_proj", c.hidden_size)
        mlp = self.mlp(index, [f"feed_forward.w{number}" for number in (1, 3, 2)])
        norms = [self.norm(index, name) for name in ("operator_norm", "ffn_norm")]
        return Layer(norms[0], mixer, output, norms[1], *mlp)
