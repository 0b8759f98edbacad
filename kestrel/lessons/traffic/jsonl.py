"""Parse each record of a log or a trace, and name its line when one is wrong (day 25)."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from kestrel.base.jsonl import Entry, read_entries

T = TypeVar("T")


def read_records(
    path: Path, parse: Callable[[Any], T], is_record: Callable[[Any], bool]
) -> Iterator[tuple[Entry, T]]:
    for entry in read_entries(path, is_record):
        try:
            yield entry, parse(entry.value)
        except ValueError as error:
            raise ValueError(f"{path}, {entry.unit} {entry.number}: {error}") from error
