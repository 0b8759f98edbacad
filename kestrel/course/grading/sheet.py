"""The marks as a spreadsheet: a row for each student and exercise."""

import csv
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.grading.marking import Limits, mark
from kestrel.course.grading.submissions import Submission

COLUMNS = ("student", "day", "exercise", "mark", "result", "feedback", "notebook")
Row = tuple[str, int | None, str, int, str, str, str]


def rows_for(work: Submission, checks: Path | None, limits: Limits) -> Iterator[Row]:
    if work.day is not None and work.problem is None:
        marks = mark(work.cells, work.day, checks, limits)
    else:
        names = exercises_of(work.day) if work.day else [""]
        marks = dict.fromkeys(names, ("unreadable", work.problem or ""))
    for name, (result, feedback) in marks.items():
        yield work.student, work.day, name, int(result == "passed"), result, feedback, work.notebook


def set_aside(path: Path) -> Path | None:
    """An earlier sheet may hold marks given by hand, so it is renamed, never overwritten."""
    if not path.is_file():
        return None
    names = (path.with_suffix(f".{n}{path.suffix}") for n in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def write_sheet(path: Path, rows: Iterable[Row]) -> None:
    """Each row is written as it comes, so an interrupted run keeps what it has marked."""
    with path.open("w", buffering=1, newline="", encoding="utf-8", errors="replace") as file:
        sheet = csv.writer(file)
        sheet.writerow(COLUMNS)
        sheet.writerows(map(_as_text, row) for row in rows)


def _as_text(value: object) -> object:
    """Students choose their file names and error messages. A spreadsheet must not run them."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
