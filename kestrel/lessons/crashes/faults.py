"""Things that go wrong with files and processes, on demand (day 27)."""

import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kestrel.engine.guard import uninterrupted

# From a file's bytes, and those of another sound file, to what is found there afterwards.
DAMAGE: dict[str, Callable[[bytes, bytes], bytes]] = {
    "cut in half": lambda own, other: own[: len(own) // 2],
    "full of zeros": lambda own, other: bytes(len(own)),
    "one bit flipped": lambda own, other: flip(own, len(own) // 2 | 1),
    "another block's bytes": lambda own, other: other,
}


def flip(content: bytes, index: int) -> bytes:
    """The same bytes, with the top bit of one of them changed."""
    return content[:index] + bytes([content[index] ^ 0x80]) + content[index + 1 :]


def files_in(folder: Path) -> list[Path]:
    """Every file under a folder, in order of path."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def forget(llm: Any) -> None:
    """Leave an idle engine as a restart would: its writes finished, and nothing in memory."""
    llm.flush()
    cache = llm.engine.scheduler.cache
    with uninterrupted():
        while cache.idle:
            cache.evict()


def cut_short(action: Callable[[], object], after: int, *, kill: bool = True) -> None:
    """Run `action` in a copy of this process, where no file can grow past `after` bytes (day 28).

    The write that tries is the process's last: it gets SIGKILL. Or, if not `kill`, that write
    raises OSError, as it would on a full disk.
    """
    if sys.platform == "win32":  # which can neither copy a process nor limit its files
        from kestrel.lessons.crashes.staged import run_limited

        return run_limited(action, after, kill)
    import resource  # a browser has none, and uses the rest of this module

    def die(*_: object) -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    with warnings.catch_warnings():  # of forking with threads: the copy needs none of them
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGXFSZ, die if kill else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (after, after))
            action()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
