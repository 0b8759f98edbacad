"""Locks between processes, which end when their process does (day 28).

Linux and macOS lock the file or folder itself. Windows cannot lock a folder, and its lock on a file
stops others from reading it. So there the lock is on an empty file beside it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.platform == "win32":
    from filelock import FileLock, Timeout

    @contextmanager
    def exclusive(path: Path, wait: bool = True) -> Iterator[None]:
        path = path.resolve()
        try:
            held = FileLock(path.with_name(f".{path.name}.lock")).acquire(-1 if wait else 0)
        except Timeout:
            raise BlockingIOError from None
        with held:
            yield

    @contextmanager
    def shared(path: Path) -> Iterator[None]:
        """It holds nothing. A file that stayed open would stop anyone from deleting its folder."""
        yield

else:
    import fcntl

    @contextmanager
    def exclusive(path: Path, wait: bool = True) -> Iterator[None]:
        """If it may not wait, and another process has the lock, it raises BlockingIOError."""
        with _flock(path, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)) as descriptor:
            if not os.path.samestat(os.fstat(descriptor), path.stat()):
                raise BlockingIOError  # the last holder has put a new file in its place
            yield

    @contextmanager
    def shared(path: Path) -> Iterator[None]:
        with _flock(path, fcntl.LOCK_SH):
            yield

    @contextmanager
    def _flock(path: Path, how: int) -> Iterator[int]:
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)  # as NFS needs
        try:
            fcntl.flock(descriptor, how)
            yield descriptor
        finally:
            os.close(descriptor)


HAS_SHARED_LOCKS = sys.platform != "win32"
