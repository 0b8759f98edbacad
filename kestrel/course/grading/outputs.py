"""Write files that hold what students chose to call things, for their owner's eyes only."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from kestrel.course.grading.roster import Person, letters

# In a path with slashes: a forbidden character, a dot or space at a name's end, or a device's name.
NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d) *(\.|/|$)', re.IGNORECASE
)


def set_aside(path: Path) -> Path | None:
    """An earlier sheet may hold marks given by hand, so it is renamed, never overwritten."""
    if not path.exists():
        return None
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def owner_only(name: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(name, flags, 0o600)


def make_folder(path: Path) -> None:
    """Git is told to pass it over, whatever its name, so that no site can publish it."""
    path.mkdir(0o700, parents=True)
    write_file(path / ".gitignore", b"*\n")


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    with open(path, "wb", opener=owner_only) as file:
        file.write(content)


def write_table(path: Path, rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig") -> None:
    """Each row is written as it comes, so an interrupted run keeps what it has marked.

    Without the byte-order mark of "utf-8-sig", Excel reads the file in the machine's own encoding.
    """
    with open(path, "w", 1, encoding, "replace", newline="", opener=owner_only) as file:
        csv.writer(file).writerows(map(_as_text, row) for row in rows)


def _as_text(value: object) -> object:
    """Students choose their file names and error messages. A spreadsheet must not run them."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def file_names(people: Sequence[Person], suffix: str) -> list[str]:
    """One for each, all different even where letter case does not count.

    People who share a name each have their id after it.
    """
    shared = Counter(letters(_stem(person.name)) for person in people)
    names: dict[str, str] = {}
    for person in people:
        stem = _stem(person.name)
        if shared[letters(stem)] > 1 and person.tag:
            stem += f"_{_stem(person.tag)}"
        choices = (f"{stem}{f'_{n}' if n > 1 else ''}{suffix}" for n in count(1))
        name = next(each for each in choices if each.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def _stem(text: str) -> str:
    stem = re.sub(r"\W+", "_", text).strip("_")[:40] or "student"
    return f"{stem}_" if NOT_ON_WINDOWS.search(stem) else stem
