"""A folder of blocks, within a quota, that any number of processes may share (day 27).

There is no index and no lock. A file appears whole, by a rename, and never changes. Its
modification time is its place in the queue for deletion, and is always just before its parent's:
so deleting the oldest files takes the least recently used prefixes, tails first.
"""

import math
import os
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kestrel.base.files import delete, patiently
from kestrel.cache import blockfile

TICK = 1_000  # nanoseconds between a block's time and its parent's
ABANDONED = 60 * 10**9  # a temporary file this old has lost its writer
SHARD = re.compile(r"v[0-9]+/[0-9a-f]{2}")
OURS = re.compile(r"[0-9a-f]{64}\.(safetensors|[0-9a-f]{16}\.tmp)")


class File(NamedTuple):
    """One file in the folder: its time in nanoseconds, its bytes and its path."""

    time: int
    size: int
    path: str


class DiskStore:
    """The store behind `cache_dir`: a file for each block, and at most `quota` bytes of them."""

    encode = staticmethod(blockfile.encode)

    def __init__(self, folder: Path, quota: int) -> None:
        self.home, self.quota = folder / "kestrel-kv", quota
        self._allowance = 0  # bytes that may be written before the folder is measured again

    def path(self, fingerprint: bytes) -> Path:
        """Where the block's file is, or would be."""
        name = fingerprint.hex()
        return self.home / f"v{blockfile.VERSION}/{name[:2]}/{name}.safetensors"

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        path = self.path(fingerprint)
        try:
            return blockfile.decode(fingerprint, patiently(path.read_bytes))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise ValueError(f"{path} is damaged: {error}") from error

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        try:
            stamp = self.path(parent).stat().st_mtime_ns - TICK if parent else time.time_ns()
        except FileNotFoundError:
            return False  # without its parent, no lookup could reach it
        content = self.encode(fingerprint, kv)
        if len(content) > self.quota:
            return False
        if len(content) > self._allowance and not self._make_room(len(content), stamp):
            return False
        self._allowance -= len(content)
        self._write(self.path(fingerprint), content, stamp)
        return True

    def touch(self, chain: Sequence[bytes]) -> int:
        now = time.time_ns()
        for depth, fingerprint in enumerate(chain):  # heads first, so a kill leaves them newest
            try:
                os.utime(self.path(fingerprint), ns=(now, now - depth * TICK))
            except FileNotFoundError:
                return depth
        return len(chain)

    def tidy(self) -> None:
        self._make_room(0, math.inf)

    def files(self) -> Iterator[File]:
        """All that Kestrel wrote here, for any model and in any version of the format."""
        for folder in self._shards():
            with suppress(FileNotFoundError), os.scandir(folder) as listing:
                for item in listing:
                    if OURS.fullmatch(item.name) and item.is_file(follow_symlinks=False):
                        with suppress(FileNotFoundError):  # another process deleted it first
                            status = item.stat()
                            yield File(status.st_mtime_ns, status.st_size, item.path)

    def clear(self) -> list[File]:
        """Delete all that Kestrel wrote here, and the folders that this leaves empty."""
        files, shards = list(self.files()), self._shards()
        for file in files:
            delete(file.path)
        for folder in (*shards, *{shard.parent for shard in shards}, self.home):
            with suppress(OSError):  # it holds something else, or an engine is writing to it
                folder.rmdir()
        return files

    def expel(self, file: File) -> None:
        """Delete a file to make room."""
        delete(file.path)

    def _shards(self) -> list[Path]:
        folders = self.home.glob("*/*/")
        return [f for f in folders if SHARD.fullmatch(f"{f.parent.name}/{f.name}")]

    def _write(self, path: Path, content: bytes, stamp: int) -> None:
        """No fsync: after a power cut a file may be torn, and its checksum makes that a miss."""
        if not path.parent.is_dir():
            for folder in (self.home.parent, self.home, path.parent.parent, path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        try:
            temporary.touch(mode=0o600, exist_ok=False)
            temporary.write_bytes(content)
            patiently(temporary.replace, path)  # Windows refuses while either file is open
            os.utime(path, ns=(stamp, stamp))
        except FileNotFoundError:
            pass  # another process has deleted it already, to make room
        finally:
            delete(temporary)

    def _make_room(self, size: int, stamp: float) -> bool:
        """Measure the folder, and delete files older than `stamp` until `size` more bytes fit.

        A sixteenth of the quota is cleared at a time, so that measuring is rare. No more than
        that is written between measurements, which bounds what other processes can overlook.
        """
        slack, now, files = self.quota // 16, time.time_ns(), []
        for file in self.files():
            if file.path.endswith(".tmp") and now - file.time > ABANDONED:
                delete(file.path)
            else:
                files.append(file)
        room = self.quota - sum(file.size for file in files)
        if room < size:
            for file in sorted(files):
                if room >= max(size, slack if size else 0) or file.time > stamp:
                    break
                self.expel(file)
                room += file.size
        self._allowance = min(room, max(size, slack))
        return room >= size
