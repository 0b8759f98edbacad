"""`kestrel grade`, for exercises and exams: from a class's hand-ins to the gradebook."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from kestrel.cli._grade_job import Job
from kestrel.cli._grade_notes import (
    tell_of_files,
    tell_of_gaps,
    tell_what_counts,
    tell_what_is_optional,
)
from kestrel.cli._teaching import writing
from kestrel.cli.shell import notes
from kestrel.course.grading.adjust import read_adjustments
from kestrel.course.grading.classwork import Classwork
from kestrel.course.grading.gradebook import entries_of
from kestrel.course.grading.imports import NEW_TITLE
from kestrel.course.grading.report import write_report
from kestrel.course.grading.sheet import Row, rows_of, write_sheet
from kestrel.course.grading.weights import read_weights
from kestrel.course.manifest import DAYS


def grade_exercises(
    job: Job, out: Path, report: Path | None, days: str, further: bool, weights: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        classwork = Classwork(job.hand_ins, Path(scratch), job.rules, job.roster, _days(days))
        students = [each for each in classwork.students if each.is_someone]
        tell_what_counts(classwork, has_totals=bool(report), is_told=bool(days))
        names = list(dict.fromkeys(name for each in students for name in each.asked))
        pool = classwork.exam.pool() if classwork.exam and weights else []
        optional = () if further else classwork.further
        points = read_weights(weights, names, job.encoding, pool, optional)
        if report and not further:
            tell_what_is_optional([name for name in classwork.further if name not in points])
        by_hand = read_adjustments(job.adjust, students, points, job.encoding)
        entries = entries_of(students, points, by_hand, job.late, job.due)
        classwork.rehearse()
        with writing(out):
            write_sheet(out, _rows(classwork, job.at_once))
    if report:
        notices = [notice for each in classwork.students for notice in each.notices]
        column, title = job.column, job.title or NEW_TITLE
        with writing(report):
            write_report(report, entries, notices, job.roster, column, title, language=job.language)
        if column and not column.most:
            notes.print(f"The import gives {column.heading!r} the exercises' own points.")
    tell_of_files(classwork.students)
    tell_of_gaps(entries, has_totals=bool(report), has_roster=job.has_roster)


def _days(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) in DAYS for word in words):
        raise ValueError(f"--days takes days from 1 to {max(DAYS)}, such as 7,8,9; not {text!r}.")
    return sorted(set(map(int, words)))


def _rows(classwork: Classwork, jobs: int) -> Iterator[Row]:
    for work, marks in classwork.mark(jobs):
        passed = sum(result == "passed" for result, _ in marks.values())
        notes.print(f"{passed} of {len(marks)}  {work.notebook!r}")
        yield from rows_of(work, marks)
