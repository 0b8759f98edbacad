"""Copy the chapters to a reader's folder, and never over their work.

The folder has a record of what was copied into it. So a notebook that is as it was given can be
told from one that the reader has changed, also after a newer edition is installed.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from kestrel.base.private import write_private

RECORD = ".kestrel-chapters-v1.json"  # for each chapter, the SHA-256 of the last edition given
LANGUAGE = "language"  # the record's one other key


@dataclass
class Copied:
    """File names, by what was done."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)  # the reader had not changed them
    beside: list[str] = field(default_factory=list)  # new editions of those that they had


def language_of(folder: Path) -> str:
    """That of the last copy."""
    return _read_record(folder).get(LANGUAGE, "en")


def copy_chapters(chapters: Mapping[str, bytes], folder: Path, language: str = "en") -> Copied:
    """It may be stopped at any moment, and run again. It raises OSError if it cannot write."""
    given, copied = _read_record(folder) | {LANGUAGE: language}, Copied()
    for name, content in chapters.items():
        path = folder / name
        new, last, found = _digest(content), given.get(name), _digest_of(path)
        if found is None:
            write_private(path, content)
            copied.added.append(path.name)
        elif new in (found, last):
            pass
        elif found == last:
            write_private(path, content)
            copied.updated.append(path.name)
        else:
            names = (path.with_stem(f"{path.stem}_new{n if n > 1 else ''}") for n in count(1))
            free = next(each for each in names if _digest_of(each) in (None, new))
            write_private(free, content)
            copied.beside.append(free.name)
        given[name] = new
    write_private(folder / RECORD, json.dumps(given, indent=1).encode())
    return copied


def _read_record(folder: Path) -> dict[str, str]:
    """Without one, every notebook that differs from ours counts as the reader's work."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RECORD).read_bytes()))
    return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest_of(path: Path) -> str | None:
    """None only if nothing has that name."""
    with suppress(OSError):
        return _digest(path.read_bytes())
    return "unreadable" if os.path.lexists(path) else None
