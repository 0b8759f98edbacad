"""Tell the engines that are using a folder what has been cleared from it (day 28).

An engine saves a block again when it finds that the disk has lost it. So whoever clears first adds
a line to a notice, which engines look at before each save and each new request. An engine holds a
shared lock on the folder, only to show that it is there: with no engine, no notice is needed.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from kestrel.base.files import patiently
from kestrel.base.locks import HAS_SHARED_LOCKS, exclusive, shared
from kestrel.base.private import make_private_folder, write_private
from kestrel.upkeep.labels import Selection

NOTICE = "cleared-v1.jsonl"
EMPTY_NOTICE = "cleared-all-v1"  # for a full disk: its time is all that it says
MOST_BYTES = 64 << 10  # of the notice


def post(home: Path, selection: Selection) -> None:
    """A full notice loses its older half, and gets a first line that clears everything.

    An engine starts after the last line that it obeyed, so only one that has missed some obeys it.
    """
    make_private_folder(home)
    with ExitStack() as held:
        _take(exclusive(home), held)
        content = _read(home / NOTICE) + _line(selection)
        if len(content) > MOST_BYTES:
            content = _line(Selection()) + content[content.index(b"\n", -MOST_BYTES // 2) :]
        write_private(home / NOTICE, content)


def post_empty(home: Path) -> None:
    """It needs no room. It cannot say whose blocks are meant, so engines forget everyone's."""
    make_private_folder(home)
    (home / EMPTY_NOTICE).touch(mode=0o600)
    os.utime(home / EMPTY_NOTICE, ns=(time.time_ns(),) * 2)


@contextmanager
def alone_in(folder: Path) -> Iterator[bool]:
    """On Windows, or a file system that has no locks, an engine may always be there."""
    with ExitStack() as held:
        yield HAS_SHARED_LOCKS and _take(exclusive(folder, wait=False), held)


class Notices:
    """One engine's view of a folder's notices. They are read only when they have changed."""

    def __init__(self, home: Path) -> None:
        self.home, self._held = home, ExitStack()
        self._folder: int | None = None  # the inode that is locked
        self._line: bytes | None = None  # the last that was obeyed
        self._empty: Hashable = None  # the stamp of the last empty notice that was
        self._stamps: Hashable = None  # of both files, when `_pending` was read
        self._pending: dict[Hashable, Selection] = {}
        self._reading = threading.Lock()
        self.attend()
        self.obeyed(self.pending())

    def attend(self) -> None:
        """Lock the folder, if it exists by now, or has been deleted and made again."""
        with suppress(OSError):
            if (inode := self.home.parent.stat().st_ino) != self._folder:
                self.leave()
                self._folder = inode
                _take(shared(self.home.parent), self._held)

    def leave(self) -> None:
        self._held.close()

    def pending(self) -> dict[Hashable, Selection]:
        """By line, or by the empty notice's stamp. A line that is not whole is left for later."""
        with self._reading:
            stamps = _stamp(self.home / NOTICE), (empty := _stamp(self.home / EMPTY_NOTICE))
            if stamps != self._stamps:
                found: dict[Hashable, Selection] = {}
                content = _read(self.home / NOTICE)
                new = content.rpartition(self._line)[2] if self._line else content
                for line in new.splitlines():
                    with suppress(ValueError, TypeError, LookupError):
                        found[line] = Selection(**json.loads(line)[1])
                if empty not in (None, self._empty):
                    found[empty] = Selection()
                self._stamps, self._pending = stamps, found
            return self._pending

    def obeyed(self, pending: dict[Hashable, Selection]) -> None:
        with self._reading:
            for key in pending:
                if isinstance(key, bytes):
                    self._line = key
                else:
                    self._empty = key
            self._stamps = None


def _line(selection: Selection) -> bytes:
    return f"\n{json.dumps([secrets.token_hex(8), asdict(selection)])}".encode()


def _read(path: Path) -> bytes:
    try:
        return patiently(path.read_bytes)
    except OSError:
        return b""


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _take(lock: AbstractContextManager[None], held: ExitStack) -> bool:
    try:
        held.enter_context(lock)
    except OSError:
        return False
    return True
