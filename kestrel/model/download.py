"""Download a model into the hub's cache, going on from where the last try ended (day 17).

The hub's own client deletes a part-finished file when it gives up, and that can be gigabytes.
"""

import hashlib
import inspect
import logging
import re
import textwrap
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import (
    file_download,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
)
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import WeakFileLock, build_hf_headers

from kestrel.base.bars import Bar
from kestrel.base.files import delete, patiently
from kestrel.model.jsonfile import INDEX, WHOLE, weight_files


class Progress(Bar):
    """Of the hub's several bars, the one that counts bytes. It shows only if there is a wait."""

    def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
        """Some versions of the hub pass a `name`, which tqdm would refuse."""
        hidden = not re.match(r"Downloading|.*(safetensors|bytes)$", options.get("desc") or "")
        options.update(delay=1.0, leave=False, disable=hidden)
        super().__init__(*arguments, **options)

    def display(self, *arguments: Any, **options: Any) -> None:
        if self.n and self.format_dict["elapsed"] >= self.delay:  # the hub redraws regardless
            super().display(*arguments, **options)


def snapshot(name: str, weights: bool, revision: str | None) -> Path:
    """The model's folder in the hub's cache, with its settings, and its weights if asked."""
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


def download(model: str, name: str, folder: Path) -> None:
    """In this thread, so that Ctrl-C stops it. `snapshot_download` waits for its threads to end."""
    url = hf_hub_url(model, name, revision=folder.name)
    about = get_hf_file_metadata(url)
    if about.etag and re.fullmatch("[0-9a-f]{64}", about.etag):  # a large file goes by its SHA-256
        blob = folder.parents[1] / "blobs" / about.etag
        with WeakFileLock(blob.with_suffix(".lock")):
            if not blob.exists():
                _complete(url, name, about.size, blob)
            placed = Path(hf_hub_download(model, name, revision=folder.name))  # a link to the blob
            if not placed.is_symlink():  # Windows lets few users make links, so it is a copy
                delete(blob)
    else:
        hf_hub_download(model, name, revision=folder.name)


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


def _complete(url: str, name: str, size: int | None, blob: Path) -> None:
    options: Any = {
        "headers": build_hf_headers(),
        "expected_size": size,
        "displayed_filename": name,
    }
    if "tqdm_class" in inspect.signature(file_download.http_get).parameters:
        options["tqdm_class"] = Progress  # older hubs draw their own
    log = logging.getLogger(file_download.__name__)  # it reports every retry, in two lines
    with (part := blob.with_suffix(".part")).open("a+b") as file:
        log.disabled = True
        try:
            file_download.http_get(url, file, resume_size=file.tell(), **options)
        finally:
            log.disabled = False
        file.seek(0)
        sound = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
    if not sound:
        part.unlink()
        raise OSError(f"{name} arrived damaged")
    patiently(part.replace, blob)
