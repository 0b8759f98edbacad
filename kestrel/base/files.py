"""Work within two rules that Windows has for files. Other systems have neither (day 12)."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE = 1.0 if sys.platform == "win32" else 0.0  # seconds
LONGEST_FOLDER = 130  # characters. A block's path adds 103, and Windows stops at 260 by default


def patiently(action: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    """Windows will not replace or delete a file that is open, so wait for its reader to finish.

    That may be another engine, or a virus scanner. Nor will it open a file that is being replaced.
    """
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return action(*arguments, **keywords)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.002)


def delete(path: str | Path) -> None:
    """It is no error if another process has deleted it first."""
    patiently(Path(path).unlink, missing_ok=True)


def with_room_below(folder: Path) -> Path:
    """The same folder. If its path is long, then in the form on which Windows sets no limit."""
    whole = os.path.abspath(folder)
    if sys.platform != "win32" or len(whole) <= LONGEST_FOLDER or whole.startswith("\\\\?\\"):
        return folder
    return Path(rf"\\?\UNC\{whole[2:]}" if whole.startswith("\\\\") else rf"\\?\{whole}")
