"""Write a small file whole, for its owner alone (day 28)."""

import os
import tempfile
from pathlib import Path


def make_private_folder(folder: Path) -> None:
    """`mkdir` gives its mode to the last folder only. One that exists is left as it is."""
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, content: bytes) -> None:
    """If it fails, as on a full disk, the file keeps what it had."""
    make_private_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
