"""Recognise a hybrid model's folder, and find the text model in a multimodal one (appendix 35)."""

import os
import re
from pathlib import Path

from kestrel.hybrid import gemma3, lfm2, mistral, qwen3_5
from kestrel.hybrid.config import HybridConfig, Written, take_section
from kestrel.hybrid.model import HybridModel
from kestrel.model.checkpoint import Checkpoint, read_header
from kestrel.model.config import ARCHITECTURES, _refuse_the_rest, _require, _take_list
from kestrel.model.hub import locate
from kestrel.model.jsonfile import read_json, weight_files

TEXT = {  # by model_type
    "gemma3_text": ("Gemma3ForCausalLM", gemma3),
    "lfm2": ("Lfm2ForCausalLM", lfm2),
    "qwen3_5_text": ("Qwen3_5ForCausalLM", qwen3_5),
}
MULTIMODAL = {
    "gemma3": "Gemma3ForConditionalGeneration",
    "qwen3_5": "Qwen3_5ForConditionalGeneration",
}
MODELS: dict[type, type[HybridModel]] = {
    gemma3.Gemma3Config: gemma3.Gemma3,
    lfm2.Lfm2Config: lfm2.Lfm2,
    mistral.MistralConfig: mistral.Mistral,
    qwen3_5.Qwen35Config: qwen3_5.Qwen35,
}
FOR_IMAGES = re.compile(r"vision_config|mm_tokens_per_image|.*_token_index")
NOT_TEXT = re.compile(r"(model\.)?(vision_tower|multi_modal_projector|visual|mtp)\.")
INSIDE = re.compile(
    r"^(model\.)?language_model\.(model\.)?"
)  # its spelling varies with the version


def read_hybrid_config(folder: Path) -> HybridConfig | None:
    """None for a model that `Llama` runs in full. One that neither runs is refused."""
    written = {k: v for k, v in read_json(folder / "config.json").items() if v is not None}
    known = ARCHITECTURES | MULTIMODAL | {name: each for name, (each, _) in TEXT.items()}
    for architecture in _take_list(written, "architectures"):
        _require("architectures", architecture, *known.values())
    _require("model_type", name := written.pop("model_type", None), *known)
    if name in ARCHITECTURES:
        return mistral.read_config(folder, written) if name == "mistral" else None
    if name in MULTIMODAL:
        written = _text_config(written, name := f"{name}_text")
    family = TEXT[name][1]
    return family.read_config(family.DEFAULTS | written)


def _text_config(outer: Written, name: str) -> Written:
    text = take_section(outer, "text_config")
    _require("a text_config with model_type", text.pop("model_type", name), name)
    text.pop("architectures", None)
    if "tie_word_embeddings" in outer:
        text["tie_word_embeddings"] = outer.pop("tie_word_embeddings")
    # Some tools repeat a few of the text model's settings outside it.
    ours = {k: v for k, v in outer.items() if not FOR_IMAGES.fullmatch(k) and text.get(k) != v}
    _refuse_the_rest(ours)
    return text


class HybridCheckpoint(Checkpoint):
    """Its tensors have the names of a text model on its own. Those for images are left unread."""

    config: HybridConfig

    def __init__(
        self, model: str | os.PathLike[str], revision: str | None, config: HybridConfig
    ) -> None:
        self.config, self.folder = config, locate(model, revision=revision)
        self.files = weight_files(self.folder)
        stored = {name: at for path in self.files for name, at in read_header(path).items()}
        self.unread = {_plain(name): at for name, at in stored.items() if not NOT_TEXT.match(name)}

    def text_eos_ids(self) -> list[int]:
        """A multimodal folder may name its end tokens only in its text model's settings."""
        text = read_json(self.folder / "config.json").get("text_config") or {}
        named = eos if isinstance(eos := text.get("eos_token_id"), list) else [eos]
        return [token for token in named if type(token) is int]


def _plain(name: str) -> str:
    return INSIDE.sub("model.", name).replace("model.lm_head.", "lm_head.")


def open_checkpoint(model: str | os.PathLike[str], revision: str | None = None) -> Checkpoint:
    """Any model's, for one who wants only its settings or its digest."""
    config = read_hybrid_config(locate(model, weights=False, revision=revision))
    return HybridCheckpoint(model, revision, config) if config else Checkpoint(model, revision)
