"""Say whose a block's file is, and choose files by that (day 28).

A label is in the file's header. A release that knows nothing of labels reads the file as before.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from kestrel.cache.fingerprint import root
from kestrel.cache.tenants import in_scope

KEY = "kestrel-label-1"


def engine_id(identity: dict[str, Any]) -> str:
    """Engines with one id can use each other's blocks."""
    return root("engine", identity)[:8].hex()


def model_name(model: str | os.PathLike[str]) -> str:
    """A hub id as it is, and a folder by its whole path."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else os.fspath(model)


@dataclass(frozen=True)
class Label:
    model: str
    engine: str
    block_size: int
    numbers: str  # the dtype and the kernels, for people to read
    tenant: str = ""

    def header(self) -> dict[str, str]:
        return {KEY: json.dumps(asdict(self))}

    def __str__(self) -> str:
        return f"{self.model!r} ({ascii(self.numbers)[1:-1]}, block_size {self.block_size})"


def read_header(path: str) -> tuple[Label | None, int]:
    """A file's label if it has one that can be read, and its bytes of KV, or else 0."""
    try:
        with safe_open(path, "np") as file:
            text, [size] = (file.metadata() or {}).get(KEY), file.get_slice("kv").get_shape()
        label = Label(**json.loads(text)) if text else None
        sound = label and list(map(type, vars(label).values())) == [str, str, int, str, str]
        return label if sound else None, size
    except (OSError, SafetensorError, TypeError, ValueError):
        return None, 0


@dataclass(frozen=True)
class Selection:
    """The blocks to clear. A field that is None asks for any."""

    model: str | None = None
    engine: str | None = None
    tenant: str | None = None  # a whole id, or the first half, which stands for an API key

    def covers(self, label: Label) -> bool:
        ours = self.model in (None, label.model) and self.engine in (None, label.engine)
        return ours and in_scope(label.tenant, {self.tenant})
