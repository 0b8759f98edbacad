"""Read a CSV file that an instructor gives, as a system exports it or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Callable, Collection
from pathlib import Path

from charset_normalizer import from_bytes

Row = dict[str, str]  # by the `key` of each heading
# A list of names is too short to tell more apart, or even these from UTF-8, which so comes first.
EXCEL = ["utf_16", "cp1252", "gb18030"]
SEPARATORS = ",;\t"
MOST_BYTES = 20_000_000


def key(heading: str) -> str:
    """The same for "E-mail", "e_mail" and "E Mail"."""
    return re.sub(r"[\W_]+", " ", heading.casefold()).strip()


def first(row: Row, *keys: str) -> str:
    return next(filter(None, map(row.get, keys)), "")


def read_text(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"{path} is over {MOST_BYTES // 10**6} MB.")
        return (content := path.read_bytes()).decode(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from error
    except (LookupError, UnicodeError) as error:
        if not encoding and (found := from_bytes(content, cp_isolation=EXCEL).best()):
            return str(found)
        raise ValueError(
            f"The encoding of {path} is not {encoding or 'clear'}. Save it as CSV in UTF-8, or "
            "name its encoding, such as --encoding cp1251."
        ) from error


def read_table(
    path: Path,
    headings: Collection[str],
    encoding: str | None = None,
    header_for: Callable[[list[list[str]]], list[str] | None] = lambda rows: None,
) -> tuple[list[str], list[Row]]:
    """The header as it is written, and the rows that are not blank.

    The header is the first row that has one of `headings`. Without one, `header_for` may give it.
    """
    text = read_text(path, encoding)
    splits = {separator: _rows(path, text, separator) for separator in SEPARATORS}
    readings = []
    for rows in splits.values():
        start = [n for n, row in enumerate(rows) if any(key(x) in headings for x in row)]
        readings += [rows[n:] for n in start[:1]]
    if not readings:
        rows = splits[next((each for each in "\t;" if each in text), ",")]
        if not (header := rows and header_for(rows)):
            raise ValueError(f"{path} needs a header with one of these: {', '.join(headings)}.")
        readings = [[header, *rows]]
    header, *rows = max(readings, key=lambda rows: len(rows[0]))
    keys = list(map(key, header))
    if twice := [each for each in headings if keys.count(each) > 1]:
        raise ValueError(f"{path} has two columns called {twice[0]!r}.")
    for row in rows:
        if any(row[len(header) :]):
            raise ValueError(f"In {path}, the row of {row[0]!r} has more values than the header.")
    padded = (row + [""] * len(keys) for row in rows if row != header)
    return header, [dict(zip(keys, row, strict=False)) for row in padded]


def _rows(path: Path, text: str, separator: str) -> list[list[str]]:
    lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    try:
        rows = ([" ".join(cell.split()) for cell in row] for row in lines)
        return [row for row in rows if any(row)]
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}.") from error


def read_number(text: str) -> float | None:
    """With a point or a comma before its decimals. If it has both, the first groups thousands."""
    if found := re.fullmatch(r"(\d{1,3}([.,' ])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)", text):
        return float(f"{found[1].replace(found[2], '')}.{found[3]}")
    if re.fullmatch(r"\+?(\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", text):
        return number if (number := float(text.replace(",", "."))) < 1e9 else None
    return None
