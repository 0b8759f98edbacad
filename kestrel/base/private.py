"""Make files and folders for their owner alone (day 12)."""

import os
import secrets
import stat
from pathlib import Path

from kestrel.base.files import delete, patiently


def make_private_folder(folder: Path) -> None:
    """`mkdir` gives its mode to the last folder only. One that exists is left as it is."""
    for each in (*reversed(folder.parents), folder):
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, content: bytes) -> None:
    """If it fails, as on a full disk, the file keeps what it had."""
    make_private_folder(path.parent)
    # Not `mkstemp`: on Windows, in a folder that it may not write to, it tries name after name.
    temporary = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    temporary.touch(mode=0o600, exist_ok=False)
    try:
        temporary.write_bytes(content)
        patiently(os.replace, temporary, path)
    finally:
        delete(temporary)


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
