"""`kestrel grade --project`: from a class's hand-ins and its mark sheet to the gradebook."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from typer import Exit

from kestrel.cli._grade_job import Job
from kestrel.cli._grade_notes import say, tell_of_files
from kestrel.cli._teaching import saying_why_not, writing
from kestrel.course.grading.adjust import TOTAL, Adjustment, read_adjustments
from kestrel.course.grading.gradebook import WHY_NO_TOTAL, entries_of, plain
from kestrel.course.grading.judge import NOT_GRADED
from kestrel.course.grading.notices import Notice
from kestrel.course.grading.outputs import write_table
from kestrel.course.grading.projects.entry import ProjectEntry
from kestrel.course.grading.projects.mark_sheet import read_sheet, sheet_rows
from kestrel.course.grading.projects.measuring import Measurement
from kestrel.course.grading.projects.project_class import ProjectClass
from kestrel.course.grading.projects.records import Records, digest_of
from kestrel.course.grading.projects.rubrics import RUBRICS, Rubric
from kestrel.course.grading.report import write_report
from kestrel.course.grading.sandbox import require_hidden
from kestrel.course.grading.students import Student

MOST_JOBS = 8  # the benches run in this one process, which more kernels would only wait for


def grade_project(job: Job, number: int, report: Path, sheet: Path | None) -> None:
    kept = report.parent / f"{report.resolve().name}-marking"
    sheet = sheet or kept / "sheet.csv"
    if job.rules.is_sandboxed:
        require_hidden([kept])
    if kept.resolve().is_relative_to(job.hand_ins.resolve()):
        raise ValueError(
            f"The secret would be among the hand-ins. Move --report out of {job.hand_ins}."
        )
    with saying_why_not(kept):
        marks, notices = _mark(job, RUBRICS[number], kept, sheet)
    title = job.title or f"Project {number}"
    with writing(report):
        write_report(
            report, marks, notices, job.roster, job.column, title, "project.html", job.language
        )
    _tell_what_is_left(marks, sheet, job.has_roster)


def _mark(
    job: Job, rubric: Rubric, kept: Path, sheet: Path
) -> tuple[list[ProjectEntry], list[Notice]]:
    """Every file of the instructor's is read, and so checked, before any student's code runs."""
    with tempfile.TemporaryDirectory() as scratch:
        work = ProjectClass(job.hand_ins, Path(scratch), rubric, job.roster)
        students = [each for each in work.students if each.is_someone]
        records = Records(kept, rubric.number)
        is_blank = not sheet.exists() or digest_of(sheet) == records.blank_sheet
        typed = {} if is_blank else read_sheet(sheet, rubric, students, job.encoding)
        by_hand = _joined(typed, read_adjustments(job.adjust, students, rubric.rows, job.encoding))
        entries = entries_of(students, rubric.rows, by_hand, job.late, job.due)
        measured: dict[Student, Measurement] = {}
        for student, each, found in work.measure(job.rules, records, min(job.at_once, MOST_JOBS)):
            measured[student], most = found, rubric.rows[rubric.measured]
            say(f"{plain(found.marks(rubric)) or '?'} of {most}, {found.result}  {each.notebook!r}")
    # It may have been filled in while the benches ran.
    if is_blank and (not sheet.exists() or digest_of(sheet) == records.blank_sheet):
        write_table(sheet, sheet_rows(rubric, students, measured))
        records.blank_sheet = digest_of(sheet)
        records.save()
        print(f"Wrote {sheet}.")
    tell_of_files(work.students)
    for student in [] if is_blank else students:
        if student.files and student not in typed:
            say(f"{student.person.label} has no row in {sheet}. Add one.")
    return [
        ProjectEntry(**vars(each), rubric=rubric, measurement=measured.get(each.student))
        for each in entries
    ], [notice for each in work.students for notice in each.notices]


def _joined(
    sheet: Mapping[Student, Adjustment], adjusted: Mapping[Student, Adjustment]
) -> dict[Student, Adjustment]:
    """A mark in --adjust overrules the sheet's. The comments of both are kept."""
    joined = {}
    for student in {**sheet, **adjusted}:
        first, last = sheet.get(student, Adjustment()), adjusted.get(student, Adjustment())
        comments = first.comments | last.comments
        if TOTAL in first.comments and TOTAL in last.comments:
            comments[TOTAL] = f"{first.comments[TOTAL]} {last.comments[TOTAL]}"
        joined[student] = Adjustment(first.points | last.points, comments, last.days_late)
    return joined


def _tell_what_is_left(entries: Sequence[ProjectEntry], sheet: Path, has_roster: bool) -> None:
    """End with status 1 if the grader left something undone. An empty sheet is no fault."""
    begun = any(each.by_hand.points for each in entries)
    for each in entries:
        who, row, found = each.student.person.label, each.rubric.measured, each.measurement
        if each.status == NOT_GRADED and found:
            say(f"Not graded, {who}: {found.feedback}", "red")
        elif each.status == "to mark":
            if begun:
                say(f"No total for {who}. Still to mark: {', '.join(each.empty_rows)}.")
        elif each.total is None and each.student.files:
            say(f"No total for {who}. {WHY_NO_TOTAL[each.status]} See --adjust.")
        if has_roster and not each.student.is_listed:
            say(f"{who} is not on the roster, and so is in no import.")
        if found and row in each.by_hand.points:
            given, bench = plain(each.points(row)), plain(found.marks(each.rubric)) or "?"
            say(f"{who} gets your {given} for {row!r}, in place of the bench's {bench}.")
    if slow := sum(x.mark(x.rubric.measured)[0] == "timed out" for x in entries):
        say(f"Timed out: {slow}. If this machine was slow or busy, try again with more --timeout.")
    if waiting := sum(each.status == "to mark" for each in entries):
        say(f"Students still to mark: {waiting}. Fill in {sheet}, and run this command again.")
    if any(each.status in (NOT_GRADED, "how late?") for each in entries):
        raise Exit(1)
