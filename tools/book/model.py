"""Put the default model on the site: quantised, in pieces, and with its licence."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kestrel.browser.checkpoint import ABOUT, FORMAT, write_quantised
from kestrel.kernels.quantised.format import VERSION
from kestrel.model import DEFAULT_MODEL
from kestrel.model.checkpoint import Checkpoint
from tools.book.places import BUILD, ROOT

PIECE = 8 << 20  # bytes. A download that breaks off loses at most this much
FOLDER = "model"  # at the site's root
NOTICE = f"""These files are {DEFAULT_MODEL}, by Hugging Face, at its revision {{revision}}.
It is under the Apache License 2.0, which is in LICENSE.txt.

Kestrel changed the weights: it rescaled some rows and columns, and rounded each matrix to 8 bits.
It then cut every file into pieces, each named by its SHA-256.
"""


def quantised_model() -> Path:
    """Its folder, which is made once for each revision of the model."""
    source = Checkpoint(DEFAULT_MODEL)
    folder = BUILD / "models" / f"{FORMAT}-{VERSION}" / source.folder.name
    if not (folder / ABOUT).exists():
        from kestrel.kernels.quantised.balanced import Balanced
        from kestrel.kernels.quantised.rounding import quantise

        balanced: Any = Balanced(source)
        write_quantised(balanced, folder, quantise)
    return folder


def publish_model(site: Path, address: str) -> None:
    """With an `address` the pieces stay out of the site, in `_build/model/`, to be uploaded."""
    source, out = quantised_model(), (BUILD if address else site) / FOLDER
    for stale in (out, site / FOLDER):
        shutil.rmtree(stale, ignore_errors=True)
    out.mkdir(parents=True)
    for path in sorted(source.iterdir()):
        for digest, data in _pieces(path):
            (out / f"{digest}.bin").write_bytes(data)
    (out / "NOTICE.txt").write_text(NOTICE.format(revision=source.name), "utf-8")
    shutil.copyfile(ROOT / "LICENSE", out / "LICENSE.txt")


def model_listing(address: str) -> dict[str, Any]:
    """As `web/src/engine/model.ts` reads it."""
    files = {
        path.name: [{"sha256": digest, "bytes": len(data)} for digest, data in _pieces(path)]
        for path in sorted(quantised_model().iterdir())
    }
    return {"address": f"{address.rstrip('/') or FOLDER}/", "files": files}


def _pieces(path: Path) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        while data := file.read(PIECE):
            yield hashlib.sha256(data).hexdigest(), data
