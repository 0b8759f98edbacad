"""Mistral: a Llama whose every layer has a sliding window (appendix 35)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kestrel.hybrid.config import FULL, WINDOW, HybridConfig, Written
from kestrel.hybrid.model import Attention, HybridModel, Layer
from kestrel.model import config as plain


@dataclass(frozen=True, kw_only=True)
class MistralConfig(HybridConfig):
    def identity(self, plain: dict[str, Any], numerics: str) -> dict[str, Any]:
        """That of the same folder run as a Llama, whose context ends at the window.

        Inside the first window the two compute the same blocks, so each can use the other's.
        """
        return plain | {"config": plain["config"] | {"max_len": self.window}}


def read_config(folder: Path, written: Written) -> MistralConfig | None:
    """None unless every layer has a window, and it is shorter than the context."""
    llama = plain.read_config(folder)
    context = written["max_position_embeddings"]
    if llama.max_len == context or FULL in (written.get("layer_types") or ()):
        return None
    fields = vars(llama) | {"max_len": context}
    return MistralConfig(**fields, kinds=(WINDOW,) * llama.num_layers, window=llama.max_len)


class Mistral(HybridModel):
    runs = ("window_attention",)

    def load_layer(self, index: int) -> Layer:
        c = self.config
        return Layer(
            self.norm(index, "input_layernorm"),
            Attention(self, index, self.projections(index), (), self.angles(c.rope_theta)),
            self.output(index, "self_attn.o_proj", c.num_heads * c.head_dim),
            self.norm(index, "post_attention_layernorm"),
            *self.mlp(index),
        )
