"""List the files of a folder or a zip, and of the zips inside it."""

import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from itertools import count
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

# Files and unpacked bytes. The first is for the class as a whole, with all the zips inside it.
CLASS_LIMIT = 100_000, 4 * 10**9
INNER_LIMIT = 2_000, 200 * 10**6
DEEPEST = 3  # the class's zip, a student's, and the site's download
BROKEN = BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, OSError, ValueError


class NoRoom(Exception):
    """The grader's disk is full, which is no fault of the zip."""


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]  # of its path in the hand-in. A zip counts as a folder
    path: Path  # where its bytes are
    problem: str = ""  # why it cannot be read

    @property
    def name(self) -> str:
        return "/".join(self.parts)


def is_clutter(name: str) -> bool:
    """What git, Jupyter, Python and macOS leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


class Unpacker:
    """A zip's files are written into `work` under numbers, so that no name can lead out of it."""

    def __init__(self, work: Path) -> None:
        self.work, self.numbers = work, count()
        self.files_left, self.bytes_left = CLASS_LIMIT

    def files_in(self, path: Path) -> list[File]:
        if not path.is_dir() and not path.is_file():
            raise ValueError(f"{path} is not a folder or a zip.")
        try:
            if path.is_dir():
                return [
                    each for file in _walk(path.absolute()) for each in self._opened(file, depth=1)
                ]
            return self._unzipped(File((), path), depth=1)
        except NoRoom as error:
            raise ValueError(f"The zips cannot be unpacked into {self.work}: {error}") from error
        except BROKEN as error:
            raise ValueError(f"{path} cannot be read, as a folder or a zip: {error}") from error

    def _opened(self, file: File, depth: int) -> list[File]:
        if file.problem or not file.name.lower().endswith(".zip"):
            return [file]
        try:
            return self._unzipped(file, depth) or [File(file.parts, file.path, "It is empty.")]
        except BROKEN as error:
            return [File(file.parts, file.path, f"This zip cannot be read: {error}")]

    def _unzipped(self, file: File, depth: int) -> list[File]:
        if depth > DEEPEST:
            raise ValueError(f"it is inside {DEEPEST} other zips")
        files, size = INNER_LIMIT if file.parts else CLASS_LIMIT
        files, size = min(files, self.files_left), min(size, self.bytes_left)
        with ZipFile(file.path) as archive:
            entries = [each for each in archive.infolist() if not each.is_dir()]
            if len(entries) > files or (total := sum(x.file_size for x in entries)) > size:
                raise ValueError(f"it holds over {files:,} files or {size // 10**6:,} MB")
            self.files_left -= len(entries)
            self.bytes_left -= total
            found = [self._member(archive, each, file.parts) for each in entries]
        kept = sorted(filter(None, found), key=lambda member: member.parts)
        return [each for member in kept for each in self._opened(member, depth + 1)]

    def _member(self, archive: ZipFile, entry: ZipInfo, above: tuple[str, ...]) -> File | None:
        parts = [
            part for part in entry.filename.replace("\\", "/").split("/") if part not in ("", ".")
        ]
        file = File((*above, *parts), self.work / str(next(self.numbers)))
        if ".." in parts or stat.S_ISLNK(entry.external_attr >> 16):
            return File(file.parts, file.path, "It is a link, or its path leads out of the zip.")
        if not parts or any(map(is_clutter, parts)):
            return None
        try:
            with archive.open(entry) as source, file.path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        except BROKEN as error:
            if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
                raise NoRoom(error) from error
            return File(file.parts, file.path, "It is damaged, or needs a password.")
        return file


def _walk(folder: Path) -> list[File]:
    def files(inside: Path) -> Iterator[File]:
        for entry in os.scandir(inside):
            path = Path(entry.path)
            if is_clutter(entry.name) or (path / "pyvenv.cfg").exists():
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from files(path)
            else:
                problem = "" if path.is_file() else "It is not a file."
                if entry.is_symlink() and inside != folder:  # a student's could lead to the key
                    problem = "It is a link."
                yield File(path.relative_to(folder).parts, path, problem)

    return sorted(files(folder), key=lambda file: file.parts)
