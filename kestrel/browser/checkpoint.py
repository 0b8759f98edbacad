"""A checkpoint whose matrices are quantised already, so that half as much is sent.

It is a model's usual folder. In `model.safetensors` a matrix is a U8 tensor, with the bytes of one
`row_type` for each output, and any other tensor is F32. `quantised.json` has the format's number,
and a digest of that file.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import safetensors.numpy

from kestrel.kernels.floats import to_float32
from kestrel.kernels.wasm.kernel_set import quantised_rows, row_type
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.jsonfile import WHOLE, read_json

FORMAT, ABOUT = 1, "quantised.json"
SETTINGS = "config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map"


class QuantisedCheckpoint(Checkpoint):
    """`read` gives a matrix as a record for each output, which `WasmKernels.pack` takes."""

    def __init__(self, model: str | os.PathLike[str], revision: str | None = None) -> None:
        super().__init__(model, revision)
        self._about = read_json(self.folder / ABOUT)
        if self._about.get("format") != FORMAT:
            raise ValueError(f"{self.folder / ABOUT} does not have the format {FORMAT}.")

    def read(self, name: str, *shape: int) -> np.ndarray:
        if len(shape) != 2:
            return np.frombuffer(self._bytes(name, shape), np.float32).reshape(shape)
        row = row_type(shape[1])
        return np.frombuffer(self._bytes(name, (shape[0], row.itemsize)), row)

    def start_digest(self, background: Executor) -> Callable[[], str]:
        return self.digest

    def digest(self) -> str:
        """As it was stated: the page has checked every byte against the site's list."""
        return str(self._about["sha256"])

    def _bytes(self, name: str, shape: tuple[int, ...]) -> bytearray:
        """Read, not mapped: the file is a browser's `Blob`."""
        path, offset, dtype = self.place_of(name, shape)
        content = bytearray(int(np.prod(shape)) * {"U8": 1, "F32": 4}[dtype])
        with path.open("rb", buffering=0) as file:
            file.seek(offset)
            file.readinto(content)
        return content


def write_quantised(source: Checkpoint, folder: Path, quantise: Callable[..., None]) -> None:
    """From a `Balanced` source, the codes are those that `quantization="int8"` gives."""
    tensors = {}
    for name, (*_, shape) in list(source.unread.items()):
        weight = source.read(name, *shape)
        if weight.ndim == 2:
            tensors[name] = quantised_rows(weight, quantise).view(np.uint8).reshape(len(weight), -1)
        else:
            tensors[name] = to_float32(weight)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WHOLE).write_bytes(content := safetensors.numpy.save(tensors))
    for name in SETTINGS:
        if (path := source.folder / f"{name}.json").exists():
            shutil.copyfile(path, folder / path.name)
    about = {"format": FORMAT, "sha256": hashlib.sha256(content).hexdigest()}
    (folder / ABOUT).write_text(json.dumps(about), "utf-8")
