"""The marks as a spreadsheet: a row for each student, file and exercise."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from kestrel.course.grading.judge import NOT_GRADED
from kestrel.course.grading.marking import Mark
from kestrel.course.grading.notebook import day_of_exercise, exercises_on
from kestrel.course.grading.outputs import write_table
from kestrel.course.grading.submissions import Submission

COLUMNS = ("student", "day", "exercise", "mark", "result", "feedback", "notebook")
Row = tuple[str, int | None, str, int | None, str, str, str]


def rows_of(work: Submission, marks: Mapping[str, Mark]) -> Iterator[Row]:
    for name, (result, feedback) in marks.items():
        given = None if result == NOT_GRADED else int(result == "passed")
        yield (
            work.student,
            day_of_exercise().get(name),
            name,
            given,
            result,
            feedback,
            work.notebook,
        )


def unreadable(work: Submission) -> dict[str, Mark]:
    names = exercises_on(work.days) or [""]
    return dict.fromkeys(names, ("unreadable", work.problem or ""))


def write_sheet(path: Path, rows: Iterable[Row]) -> None:
    write_table(path, chain([COLUMNS], rows))
