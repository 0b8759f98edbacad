"""Make files and folders for their owner alone (day 12)."""

import os
import stat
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


def private(path: str, flags: int) -> int:
    """An `opener` for `open`. A file that others could read is closed to them from now on."""
    descriptor = os.open(path, flags, 0o600)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_mode & 0o077:
        try:
            os.chmod(path, stat.S_IMODE(status.st_mode) & 0o700)
        except OSError:
            os.close(descriptor)
            raise
    return descriptor
