"""A checkpoint's `config.json`, reduced to the numbers that the forward pass needs (day 18)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kestrel.model.families import FAMILIES, Family
from kestrel.model.jsonfile import read_json

ARCHITECTURES = {name: family.architecture for name, family in FAMILIES.items()}

# Options that change the model's output, each with the one value that Kestrel implements.
FIXED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "use_sliding_window": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "is_causal": True,
}

# Options about training, bookkeeping or another library's defaults. Logits do not depend on them.
HARMLESS = re.compile(
    r"_.*|.*_version|.*_token_id|output_.*|unsloth_.*|(torch_)?dtype|transformers\.js_config"
    r"|attention_dropout|initializer_range|pretraining_tp|gradient_checkpointing|is_llama_config"
    r"|use_cache|return_dict|id2label|label2id|chunk_size_feed_forward|max_window_layers"
    r"|max_length|min_length|do_sample|temperature|top_k|top_p|num_beams|repetition_penalty"
)


@dataclass(frozen=True)
class Llama3Scaling:
    """How Llama 3 slows its low RoPE frequencies to reach a longer context."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


class Experts(NamedTuple):
    """A mixture of experts (appendix 35). These fields, in this order, are in every fingerprint."""

    total: int  # in one layer
    per_token: int
    mlp_size: int
    normalised: bool  # the weights of a token's experts add up to 1
    layers: tuple[int, ...]  # the others have a plain MLP


@dataclass(frozen=True)
class ModelConfig:
    """A model's sizes and constants."""

    vocab_size: int
    hidden_size: int
    mlp_size: int
    num_layers: int
    num_heads: int
    num_kv_heads: int
    head_dim: int
    max_len: int
    norm_eps: float
    rope_theta: float
    rope_scaling: Llama3Scaling | None
    head_norm: bool  # Qwen3 normalises each query and key head before RoPE
    tied: bool  # the output head is the embedding table
    qkv_bias: bool = False
    unrotated: tuple[int, ...] = ()  # the layers that have no RoPE
    experts: Experts | None = None

    @property
    def kv_values_per_token(self) -> int:
        """How many numbers one token's KV has, over all the layers."""
        return self.num_layers * 2 * self.num_kv_heads * self.head_dim

    def matrix_shapes(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each kind of matrix."""
        hidden, heads = self.hidden_size, self.num_heads
        return {
            "table": (self.vocab_size, hidden),
            "qkv": ((heads + 2 * self.num_kv_heads) * self.head_dim, hidden),
            "output": (hidden, heads * self.head_dim),
            "gate_up": (2 * self.mlp_size, hidden),
            "down": (hidden, self.mlp_size),
        }

    def kv_shape(self, blocks: int, block_size: int) -> tuple[int, ...]:
        """[layers, 2, KV heads, blocks, block_size, head_dim]"""
        return self.num_layers, 2, self.num_kv_heads, blocks, block_size, self.head_dim


def read_config(folder: Path) -> ModelConfig:
    """Take each option out of the file as it is understood. Whatever is left is refused."""
    written = read_json(folder / "config.json")
    family = _take_family(written)
    options = {k: v for k, v in (family.defaults | written).items() if v is not None}
    layers = _take_number(options, "num_hidden_layers")
    hidden_size = _take_number(options, "hidden_size")
    heads = _take_number(options, "num_attention_heads")
    rope_theta, rope_scaling = _take_rope(options)
    config = ModelConfig(
        vocab_size=_take_number(options, "vocab_size"),
        hidden_size=hidden_size,
        mlp_size=_take_number(options, "intermediate_size"),
        num_layers=layers,
        num_heads=heads,
        num_kv_heads=_take_number(options, "num_key_value_heads", heads),
        head_dim=_take_number(options, "head_dim", hidden_size // heads),
        max_len=_take_context(options, family),
        norm_eps=_take_number(options, "rms_norm_eps", 1e-6, float),
        rope_theta=rope_theta,
        rope_scaling=rope_scaling,
        head_norm=family.head_norm,
        tied=options.pop("tie_word_embeddings", False),
        qkv_bias=family.qkv_bias,
        unrotated=_take_unrotated(options, family, layers),
        experts=_take_experts(options, family, layers),
    )
    _require("tie_word_embeddings", config.tied, True, False)
    if heads % config.num_kv_heads or config.head_dim % 2:
        raise ValueError("num_key_value_heads must divide the heads, and head_dim must be even.")
    _refuse_the_rest(options)
    return config


def read_eos_ids(folder: Path) -> frozenset[int]:
    """The tokens that end a reply. Chat models list theirs in `generation_config.json`."""
    ids: list[int] = []
    for path in (folder / "config.json", folder / "generation_config.json"):
        if (eos := read_json(path, needed=False).get("eos_token_id")) is not None:
            ids = eos if isinstance(eos, list) else [eos]
        if not all(type(id_) is int for id_ in ids):
            raise ValueError(f"{path} needs a token id, or a list of them, for eos_token_id.")
    return frozenset(ids)


def _take_family(options: dict[str, Any]) -> Family:
    for name in _take_list(options, "architectures"):
        _require("architectures", name, *ARCHITECTURES.values())
    _require("model_type", name := options.pop("model_type", None), *FAMILIES)
    return FAMILIES[name]


def _take_context(options: dict[str, Any], family: Family) -> int:
    """A sliding window hides nothing from a context that fits in it, so it is our limit."""
    context, kinds = _take_number(options, "max_position_embeddings"), ["full_attention"]
    if "sliding_window" in family.defaults:
        window = _take_number(options, "sliding_window", context)
        if options.pop("use_sliding_window", "use_sliding_window" not in family.defaults):
            context, kinds = min(context, window), [*kinds, "sliding_attention"]
    for kind in _take_list(options, "layer_types"):
        _require("layer_types", kind, *kinds)
    return int(context)


def _take_unrotated(options: dict[str, Any], family: Family, layers: int) -> tuple[int, ...]:
    """Despite its name, `no_rope_layers` has a 1 for each layer that does have RoPE."""
    if "no_rope_layer_interval" not in family.defaults:
        return ()
    interval = _take_number(options, "no_rope_layer_interval")
    turns = _take_list(options, "no_rope_layers") or [(i + 1) % interval for i in range(layers)]
    if len(turns) < layers:
        raise ValueError(f"config.json needs {layers} entries in no_rope_layers, one for a layer.")
    return tuple(index for index in range(layers) if not turns[index])


def _take_experts(options: dict[str, Any], family: Family, layers: int) -> Experts | None:
    """transformers 4 writes `num_experts`; version 5, `num_local_experts`."""
    if "moe_intermediate_size" not in family.defaults:
        return None
    name = "num_local_experts" if "num_local_experts" in options else "num_experts"
    total, size = _take_number(options, name, 128), _take_number(options, "moe_intermediate_size")
    _require("num_experts", options.pop("num_experts", total), total)
    if (per_token := _take_number(options, "num_experts_per_tok", 8)) > total:
        raise ValueError(f"config.json has num_experts_per_tok = {per_token}, but {total} experts.")
    _require("norm_topk_prob", normalised := options.pop("norm_topk_prob", False), True, False)
    options.pop("router_aux_loss_coef", None)  # for training
    step = _take_number(options, "decoder_sparse_step", 1)
    plain = _take_list(options, "mlp_only_layers")
    sparse = tuple(index for index in range(step - 1, layers, step) if index not in plain)
    return Experts(total, per_token, size, bool(normalised), sparse)


def _take_list(options: dict[str, Any], name: str) -> list[Any]:
    if not isinstance(value := options.pop(name, None) or [], list):
        raise ValueError(f"config.json needs a list for {name}, not {value!r}.")
    return value


def _take_rope(options: dict[str, Any]) -> tuple[float, Llama3Scaling | None]:
    """transformers 4 writes `rope_theta` and `rope_scaling`; version 5, `rope_parameters`."""
    rope = {"rope_theta": options.pop("rope_theta", 10_000.0)}
    for name in ("rope_parameters", "rope_scaling"):
        if not isinstance(section := options.pop(name, {}), dict):
            raise ValueError(f"config.json needs an object for {name}, not {section!r}.")
        rope |= section
    kinds = [rope.pop(name, "default") for name in ("rope_type", "type")]  # `type` is older
    for kind in kinds:
        _require("rope_scaling with rope_type", kind, "default", "llama3")
    theta, scaling = _take_number(rope, "rope_theta", kind=float), None
    if "llama3" in kinds:
        fields = Llama3Scaling.__annotations__.items()
        scaling = Llama3Scaling(*(_take_number(rope, name, kind=kind) for name, kind in fields))
    _refuse_the_rest(rope)
    return theta, scaling


def _take_number(options: dict[str, Any], name: str, default: Any = None, kind: type = int) -> Any:
    value = options.pop(name, default)
    if type(value) not in (int, kind) or not 0 < value < (2**31 if kind is int else 1e38):
        raise ValueError(f"config.json needs a positive {kind.__name__} for {name}, not {value!r}.")
    return kind(value)


def _require(name: str, value: object, *implemented: object) -> None:
    if value not in implemented:
        choices = " or ".join(map(repr, implemented))
        raise ValueError(f"config.json has {name} = {value!r}. Kestrel implements only {choices}.")


def _refuse_the_rest(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in FIXED:
            _require(name, value, FIXED[name])
        elif value is not False and not HARMLESS.fullmatch(name):
            raise ValueError(
                f"config.json has {name} = {value!r}, which Kestrel does not implement. If it "
                "has no effect on the model's output, remove it from a copy of the folder."
            )
