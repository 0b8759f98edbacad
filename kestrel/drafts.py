"""Choose what makes an engine's guesses, or refuse a draft model that cannot."""

from pathlib import Path

from kestrel.devices import engine_kernels, room_for
from kestrel.hybrid.checkpoint import read_hybrid_config
from kestrel.hybrid.experts import model_class
from kestrel.hybrid.mistral import MistralConfig
from kestrel.hybrids import described
from kestrel.kernels.interface import Kernels, device_type
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import read_config
from kestrel.model.hub import locate
from kestrel.model.tokenizer_files import open_tokenizer
from kestrel.options import Options
from kestrel.parts import Parts
from kestrel.speculation.draft import DraftModel
from kestrel.speculation.lookup import Lookup
from kestrel.speculation.proposer import Proposer


def check_draft(options: Options, parts: Parts) -> None:
    """It reads only small files, so a wrong draft is refused before any weights are fetched."""
    if not options.draft_model:
        return
    if parts.proposer:
        raise ValueError("A draft model and a proposer in `parts` do the same job. Give one.")
    draft = locate(options.draft_model, weights=False)
    if (config := read_hybrid_config(draft)) and not isinstance(config, MistralConfig):
        raise ValueError(f"A draft model cannot be {described(config)}. Use draft='ngram'.")
    model = locate(options.model, weights=False, revision=options.revision)
    if _vocabulary(model) != _vocabulary(draft):
        raise ValueError(
            f"The draft {str(options.draft_model)!r} has another tokenizer than "
            f"{str(options.model)!r}, so its guesses would mean other text. "
            "Use a smaller model of the same family, or draft='ngram'."
        )


def proposers_for(
    options: Options, parts: Parts, kernels: Kernels, threads: int, max_len: int, vocab_size: int
) -> list[Proposer]:
    """A draft cannot change a reply, so on a CPU it always takes the quickest format."""
    if parts.proposer:
        return [parts.proposer]
    if not options.draft_model:
        return [Lookup()] if options.draft else []
    device = device_type(kernels)
    quick = engine_kernels("auto", device, "auto", threads, "int4" if device == "cpu" else None)
    with room_for("the draft model"):
        checkpoint = Checkpoint(options.draft_model)
        new_model = model_class(checkpoint.config, quick)
        return [Lookup(), DraftModel(checkpoint, quick, max_len, vocab_size, new_model)]


def _vocabulary(folder: Path) -> dict[str, int] | int:
    if (folder / "tokenizer.json").exists():
        return open_tokenizer(folder).get_vocab()
    return (read_hybrid_config(folder) or read_config(folder)).vocab_size
