"""The settings of a model whose layers are of more than one kind (appendix 35)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from kestrel.model.config import ModelConfig, _require, _take_list, _take_number

FULL, WINDOW = "full_attention", "sliding_attention"  # as `layer_types` has them
Written = dict[str, Any]  # what is left of config.json


@dataclass(frozen=True, kw_only=True)
class HybridConfig(ModelConfig):
    """A family adds fields of its own. Their names and values are part of every fingerprint."""

    kinds: tuple[str, ...]  # of each layer
    window: int = 0  # tokens, a query's own included. 0 if the other layers are recurrent

    def shape_of(self, kind: str, blocks: int, block_size: int) -> tuple[int, ...]:
        """`kv_shape`, for only the layers of one kind."""
        return self.kinds.count(kind), *self.kv_shape(blocks, block_size)[1:]

    def identity(self, plain: dict[str, Any], numerics: str) -> dict[str, Any]:
        """Day 27's identity, with all else that this model's blocks depend on."""
        added = (f.name for f in fields(self) if f.name not in ModelConfig.__dataclass_fields__)
        return plain | {
            "hybrid": {name: getattr(self, name) for name in added},
            "kernels": numerics,
        }


def take_sizes(options: Written) -> dict[str, Any]:
    """The fields that every family writes in the same way. Its defaults are in `options`."""
    hidden = _take_number(options, "hidden_size")
    heads = _take_number(options, "num_attention_heads")
    sizes = {
        "vocab_size": _take_number(options, "vocab_size"),
        "hidden_size": hidden,
        "num_layers": _take_number(options, "num_hidden_layers"),
        "num_heads": heads,
        "num_kv_heads": _take_number(options, "num_key_value_heads"),
        "head_dim": _take_number(options, "head_dim", hidden // heads),
        "max_len": _take_number(options, "max_position_embeddings"),
        "tied": options.pop("tie_word_embeddings"),
    }
    _require("tie_word_embeddings", sizes["tied"], True, False)
    if heads % sizes["num_kv_heads"] or sizes["head_dim"] % 2:
        raise ValueError("num_key_value_heads must divide the heads, and head_dim must be even.")
    return sizes | {"head_norm": True, "rope_scaling": None}


def take_kinds(options: Written, other: str, full: Sequence[bool]) -> tuple[str, ...]:
    """`layer_types`. Older files have a pattern instead, which comes to `full` for each layer."""
    kinds = _take_list(options, "layer_types") or [FULL if each else other for each in full]
    for kind in kinds:
        _require("layer_types", kind, FULL, other)
    if len(kinds) != len(full):
        raise ValueError(f"config.json needs {len(full)} entries in layer_types, one for a layer.")
    return tuple(kinds)


def take_section(options: Written, name: str) -> Written:
    """A copy of an object, without its nulls."""
    if not isinstance(section := options.pop(name, {}), dict):
        raise ValueError(f"config.json needs an object for {name}, not {section!r}.")
    return {key: value for key, value in section.items() if value is not None}
