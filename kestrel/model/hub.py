"""Find a model's folder, and download it first if it is on the Hugging Face hub (day 17)."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError
from tqdm import tqdm

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class _Progress(tqdm):
    """One bar on stderr that stays hidden when the files are here already."""

    def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
        """Some versions of the hub pass a `name`, which tqdm would refuse."""
        hidden = not (options.get("desc") or "").startswith("Downloading")  # it asks for several
        options.update(delay=1.0, leave=False, disable=hidden)
        super().__init__(*arguments, **options)

    def display(self, *arguments: Any, **options: Any) -> None:
        if self.n and self.format_dict["elapsed"] >= self.delay:  # the hub redraws regardless
            super().display(*arguments, **options)


def locate(model: str | os.PathLike[str], *, weights: bool = True) -> Path:
    """Return the model's folder, downloading it first if `model` is a hub id."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    patterns = ["*.json", "*.jinja", *(["model*.safetensors"] if weights else [])]
    try:
        # Ask for the commit that the config came from: a mirror can list a newer one than it has.
        commit = Path(hf_hub_download(str(model), "config.json")).parent.name
        options: Any = {"revision": commit, "allow_patterns": patterns, "tqdm_class": _Progress}
        return Path(snapshot_download(str(model), **options))
    except (OSError, EntryNotFoundError, HFValidationError) as error:
        raise ValueError(f"{str(model)!r} is not a folder, nor a hub model: {error}") from error
