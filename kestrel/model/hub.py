"""Find a model's folder, and download it first if it is on the Hugging Face hub (day 17)."""

import os
import textwrap
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError

from kestrel.model import DEFAULT_MODEL as DEFAULT_MODEL
from kestrel.model.download import Progress, download
from kestrel.model.jsonfile import read_json

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"


def locate(
    model: str | os.PathLike[str], *, weights: bool = True, revision: str | None = None
) -> Path:
    """Return the model's folder, downloading it first if `model` is a hub id."""
    folder, name = Path(model).expanduser(), str(model)
    if folder.is_dir():
        if revision is not None:
            raise ValueError(f"revision chooses a version on the hub, and {name!r} is a folder.")
        return folder
    try:
        # Ask for the commit that the config came from: a mirror can list a newer one than it has.
        commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # each version of the hub has an HTTP library with its own errors
        why = f"{'' if revision is None else f' with the revision {revision!r}'}: {_brief(error)}"
        raise ValueError(f"{name!r} is not a folder, nor a hub model{why}") from None
    try:
        options: Any = {"allow_patterns": ["*.json", "*.jinja"], "tqdm_class": Progress}
        folder = Path(snapshot_download(name, revision=commit, **options))
        if weights and not all(path.exists() for path in weight_files(folder)):
            _download_weights(name, folder)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(
            f"The download of {name!r} stopped. Try again: it goes on from where it was. "
            f"({type(error).__name__}: {_brief(error)})"
        ) from None
    return folder


def weight_files(folder: Path) -> list[Path]:
    """The one file, or else the shards that the index names."""
    if (folder / WHOLE).exists() or not (folder / INDEX).exists():
        return [folder / WHOLE]
    shards = read_json(folder / INDEX).get("weight_map")
    names = list(shards.values()) if isinstance(shards, dict) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f'{folder / INDEX} needs a "weight_map" that names each tensor\'s file.')
    return [folder / name for name in sorted(set(names))]


def _download_weights(model: str, folder: Path) -> None:
    try:
        download(model, WHOLE, folder)
    except HfHubHTTPError as error:
        if error.response.status_code != HTTPStatus.NOT_FOUND:
            raise
        if not (folder / INDEX).exists():
            raise ValueError(f"Cannot get the weights of {model!r}: it has no {WHOLE}.") from None
        for path in weight_files(folder):
            download(model, path.relative_to(folder).as_posix(), folder)


def _brief(error: Exception) -> str:
    return textwrap.shorten(str(error), 400)  # on one line
