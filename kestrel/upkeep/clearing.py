"""Clear a folder so that it stays cleared, even while engines are using it (day 28).

An engine saves a block again when it finds that the disk has lost it. So whoever clears first adds
a line to a notice, which engines read before each save and each new request. An engine holds a
shared lock on the folder, only to show that it is there: with no engine, no notice is needed.
"""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from kestrel.cache.store import DiskStore, File
from kestrel.upkeep.labels import Choice, Label, read_header
from kestrel.upkeep.tally import TALLY

NOTICE = "cleared-v1.jsonl"


@dataclass(frozen=True)
class Cleared:
    files: list[File]
    unlabelled: int  # those of them that went only because they record no owner


def clear(
    store: DiskStore, choice: Choice, of_a_key: bool = False, block_bytes: int | None = None
) -> Cleared:
    """A block with no label goes too if it may be a chosen one, or a cleared prompt could hit.

    It cannot be an API key's, since labels are older than those, nor an engine's of another size.
    """

    def is_chosen(label: Label | None, size: int) -> bool:
        if label:
            return choice.covers(label)
        return not size or (not of_a_key and block_bytes in (None, size))

    with _alone_in(store.home.parent) as alone:
        if alone:
            (store.home / NOTICE).unlink(missing_ok=True)
        else:
            store.home.mkdir(mode=0o700, exist_ok=True)
            with (store.home / NOTICE).open("a") as file:
                file.write(f"\n{json.dumps([secrets.token_hex(8), asdict(choice)])}")
        if choice == Choice():
            (store.home / TALLY).unlink(missing_ok=True)
            return Cleared(store.clear(), 0)
        headers = ((file, read_header(file.path)) for file in store.files())
        chosen = [(file, header[0]) for file, header in headers if is_chosen(*header)]
        for each, _ in chosen:
            Path(each.path).unlink(missing_ok=True)
        return Cleared([each for each, _ in chosen], sum(not label for _, label in chosen))


@contextmanager
def _alone_in(folder: Path) -> Iterator[bool]:
    """On a file system that has no locks, an engine may always be there."""
    with ExitStack() as held:
        yield _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB, held)


def _lock(folder: Path, how: int, held: ExitStack) -> bool:
    try:
        held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, how)
    except OSError:
        return False
    return True


class Notices:
    """One engine's view of a folder's notice."""

    def __init__(self, home: Path) -> None:
        self.path, self._held = home / NOTICE, ExitStack()
        self._folder: int | None = None  # the inode that is locked
        self.attend()
        self.obeyed = self._lines()

    def attend(self) -> None:
        """Lock the folder, if it exists by now, or has been deleted and made again."""
        with suppress(OSError):
            if (inode := self.path.parents[1].stat().st_ino) != self._folder:
                self.leave()
                self._folder = inode
                _lock(self.path.parents[1], fcntl.LOCK_SH, self._held)

    def leave(self) -> None:
        self._held.close()

    def pending(self) -> dict[bytes, Choice]:
        """By line. One that is not whole yet is left for later."""
        found = {}
        for line in self._lines() - self.obeyed:
            with suppress(ValueError, TypeError, LookupError):
                found[line] = Choice(**json.loads(line)[1])
        return found

    def _lines(self) -> frozenset[bytes]:
        try:
            return frozenset(self.path.read_bytes().splitlines())
        except OSError:
            return frozenset()
