"""Pack an instructor's checks of code for a kernel, with what they use and no more."""

import importlib.util
import os
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

OPENED: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


def pickled(checks: object) -> bytes:
    """A function goes with the globals that it names, and not with the rest of its file."""
    try:
        return bytes(cloudpickle.dumps(checks))
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(
            f"A check of code cannot be sent to a student's kernel: {error}. "
            "Make that object inside the check."
        ) from error


@contextmanager
def files_opened(folders: Collection[Path]) -> Iterator[set[Path]]:
    """By the end, the set holds the files below `folders` that this thread has opened."""
    _listen()
    opened: set[Path] = set()
    token = OPENED.set(opened)
    try:
        yield opened
    finally:
        OPENED.reset(token)
        paths = set(map(_source, opened))
        opened.clear()
        opened.update(x for x in paths if x.is_file() and not set(folders).isdisjoint(x.parents))


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        opened = OPENED.get() if event == "open" else None
        if opened is not None and not isinstance(arguments[0], int):
            opened.add(Path(os.path.abspath(os.fsdecode(arguments[0]))))

    sys.addaudithook(hook)


def _source(path: Path) -> Path:
    is_cached = path.suffix == ".pyc" and path.parent.name == "__pycache__"
    return Path(importlib.util.source_from_cache(str(path))) if is_cached else path
