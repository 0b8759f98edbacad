"""Read a file of records: JSON Lines, a JSON array, or JSON values one after another (day 22)."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, TextIO

LONGEST_LINE = 1 << 24  # characters
LONGEST_DOCUMENT = 300_000_000  # characters. Unlike lines, it must all be in memory at once.
WRAPPERS = "data", "rows", "instances", "examples", "train", "requests"  # may hold the records
OPENS_A_DOCUMENT = re.compile(r'\[|\{$|\{\s*"\w+":\s*\[')
NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True)
class Entry:
    number: int
    text: str  # of a line that is too long, only the start
    unit: str = "line"  # or "item", where `number` is a place in an array

    @cached_property
    def value(self) -> Any:
        """Raises a ValueError that says what is wrong with it."""
        if len(self.text) > LONGEST_LINE:
            raise ValueError(f"it has over {LONGEST_LINE:,} characters.")
        try:
            return _loads(self.text, json.loads)
        except json.JSONDecodeError as error:
            fault = f"it is not JSON ({error.msg}: column {error.pos + 1})"
            raise ValueError(f"{fault}. Put each request on one line.") from None

    @property
    def is_json(self) -> bool:
        try:
            return self.value is self.value
        except ValueError:
            return False


def read_entries(path: Path, is_record: Callable[[Any], bool]) -> Iterator[Entry]:
    """`is_record` tells a file that is one record from one that holds a list of them."""
    with _text_of(path) as file:
        number, start = _first_line(file)
        if not start:
            raise ValueError(f"{path} is empty. It needs one request on each line.")
        first = Entry(number, start.strip())
        if first.is_json or not OPENS_A_DOCUMENT.match(first.text):
            rest = _lines(file, number + 1, cut=not start.endswith("\n"))
            second = next(rest, None)
            if second or not first.is_json or _unwrapped(first.value, is_record) is None:
                yield from filter(None, (first, second))
                yield from rest
                return
        text = "\n" * (number - 1) + start
        text += file.read(max(0, LONGEST_DOCUMENT + 1 - len(text)))
    if len(text) > LONGEST_DOCUMENT:
        said = f"{path} has over {LONGEST_DOCUMENT:,} characters. Put each request on one line."
        raise ValueError(said)
    numbers = count(1)
    for value in _values(path, text):
        items = _unwrapped(value, is_record)
        for item in [value] if items is None else items:
            yield Entry(next(numbers), json.dumps(item), "item")


def leaves(value: Any) -> Iterator[Any]:
    """The strings, numbers and so on in a JSON value, at any depth."""
    values = [value]
    for each in values:  # it grows meanwhile
        if isinstance(each, dict | list):
            values += each.values() if isinstance(each, dict) else each
        else:
            yield each


@contextmanager
def _text_of(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as stored:
            raw: Any = gzip.open(stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored  # noqa: SIM115
            encoding = json.detect_encoding(raw.peek(4)[:4])
            yield io.TextIOWrapper(raw, encoding, errors="surrogateescape")
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {path}: {cause}.") from error


def _first_line(file: TextIO) -> tuple[int, str]:
    number = 1
    while (line := file.readline(LONGEST_LINE + 2)).isspace():
        number += 1
    return number, line


def _lines(file: TextIO, first: int, cut: bool) -> Iterator[Entry]:
    """`cut` is whether the line before them has not been read to its end."""
    for number in count(first):
        while cut and (rest := file.readline(LONGEST_LINE)):
            cut = not rest.endswith("\n")
        if not (line := file.readline(LONGEST_LINE + 2)):
            return
        cut = not line.endswith("\n")
        if len(line) > LONGEST_LINE + 1:
            yield Entry(number, line)
        elif text := line.strip():
            yield Entry(number, text)


def _values(path: Path, text: str) -> Iterator[Any]:
    def each(text: str) -> list[Any]:
        values, end = [], 0
        while start := NOT_SPACE.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            values.append(value)
        return values

    try:
        return iter(_loads(text, each))
    except json.JSONDecodeError as error:
        fault = f"it is not JSON ({error.msg}: column {error.colno})"
        raise ValueError(f"{path}, line {error.lineno}: {fault}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _loads(text: str, parse: Callable[[str], Any]) -> Any:
    try:
        text.encode()
        return parse(text)
    except UnicodeEncodeError:
        raise ValueError("it is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise ValueError("its brackets are nested too deeply.") from None


def _unwrapped(value: Any, is_record: Callable[[Any], bool]) -> list[Any] | None:
    if is_record(value):
        return None
    lists = [value.get(key) for key in WRAPPERS] if isinstance(value, dict) else [value]
    return next((each for each in lists if isinstance(each, list)), None)
