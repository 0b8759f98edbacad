"""`kestrel grade`: mark what a class has handed in. `kestrel exam`: write each student's paper."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kestrel.base.limits import usable_cpus
from kestrel.cli.shell import app, notes

if TYPE_CHECKING:
    from kestrel.course.grading.classwork import Classwork
    from kestrel.course.grading.sheet import Row

ROSTER = "The class, as a CSV file from Canvas, Moodle or Blackboard, or a list of names."
DUE = "The deadline, for Blackboard, whose files say when they came."
GRADES = Path("grades.csv")
Encoding = Annotated[str | None, Option(help="Of the CSV files, such as cp1251.")]


@app.command()
def grade(
    folder: Annotated[Path, Argument(help="A folder of hand-ins, or a zip.", metavar="PATH")],
    out: Annotated[Path, Option(help="The CSV to write.", dir_okay=False)] = GRADES,
    checks: Annotated[Path | None, Option(help="A Python file of private checks.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each cell or check.", min=1)] = 120,
    memory_gib: Annotated[float, Option(help="Memory for each notebook.", min=0.1)] = 4,
    days: Annotated[str, Option(help="The days that were set, such as 7,8,9.")] = "",
    further: Annotated[
        bool, Option("--further", help='Count the exercises under "Going further" too.')
    ] = False,
    roster: Annotated[Path | None, Option(help=ROSTER)] = None,
    weights: Annotated[Path | None, Option(help="A CSV file of exercise and points.")] = None,
    report: Annotated[Path | None, Option(help="A folder for the gradebook and feedback.")] = None,
    title: Annotated[str | None, Option(help="The assignment's name in the roster.")] = None,
    adjust: Annotated[
        Path | None, Option(help="A CSV file of marks and comments given by hand.", metavar="FILE")
    ] = None,
    late: Annotated[
        str | None, Option(help="A penalty, such as 10% or 10%/day.", metavar="RULE")
    ] = None,
    due: Annotated[
        datetime | None, Option(help=DUE, formats=["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"])
    ] = None,
    encoding: Encoding = None,
    exam: Annotated[Path | None, Option(help="The file that the papers were drawn from.")] = None,
    project: Annotated[
        int | None, Option(help="Mark this project, and no exercises.", min=1, max=5)
    ] = None,
    sheet: Annotated[
        Path | None,
        Option(help="A project's mark sheet, if you moved it.", exists=True, dir_okay=False),
    ] = None,
    chapters: Annotated[
        Path | None,
        Option(help="The notebooks as you gave them out.", exists=True, file_okay=False),
    ] = None,
    jobs: Annotated[
        int | None, Option(help="Notebooks at a time: one for each CPU.", min=1)
    ] = None,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Run students' code with your rights.")
    ] = False,
    language: Annotated[str, Option(help="Of students' feedback: en, or zh for Chinese.")] = "en",
) -> None:
    """Mark the exercises in students' work, or a project. Their code runs in a sandbox."""
    with _course_extra():
        from kestrel.cli._grade_notes import (
            tell_of_files,
            tell_of_gaps,
            tell_what_counts,
            tell_what_is_optional,
        )
        from kestrel.course.grading.adjust import read_adjustments
        from kestrel.course.grading.classwork import Classwork
        from kestrel.course.grading.gradebook import entries_of
        from kestrel.course.grading.imports import NEW_TITLE, column_for
        from kestrel.course.grading.kernel import Limits
        from kestrel.course.grading.late import read_rule
        from kestrel.course.grading.launch import prepare
        from kestrel.course.grading.marking import Rules
        from kestrel.course.grading.private import require_known_names
        from kestrel.course.grading.projects.rubrics import RUBRICS
        from kestrel.course.grading.report import write_report
        from kestrel.course.grading.roster import read_roster
        from kestrel.course.grading.sandbox import require_hidden
        from kestrel.course.grading.sheet import write_sheet
        from kestrel.course.grading.weights import read_weights
        from kestrel.course.language.speaking import language_named
        from kestrel.course.manifest import CHAPTERS

    language = language_named(language)
    if project:
        report = report or Path(f"project{project}")
        _refuse_for_a_project(checks=checks, days=days, further=further, weights=weights)
        _refuse_for_a_project(exam=exam, chapters=chapters, out=out != GRADES)
    elif sheet:
        raise ValueError("--sheet is for a project. Say which with --project.")
    for flag, given in {"weights": weights, "adjust": adjust, "late": late, "due": due}.items():
        if given and not report:
            raise ValueError(f"--{flag} is for the gradebook. Name its folder with --report.")
    paths = list(filter(None, [folder, out, checks, roster, weights, adjust, exam, sheet]))
    if report:
        _require_free(report, "gradebook.csv", *paths, flag="--report")
    require_known_names(checks)
    rule, listed = read_rule(late) if late else None, read_roster(roster, encoding)
    column = column_for(listed, title) if report else None
    limits = Limits(timeout, int(memory_gib * 2**30))
    rules = Rules(checks, limits, exam, chapters or CHAPTERS, is_sandboxed=not no_sandbox)
    if rules.is_sandboxed:
        require_hidden([*paths, report or out])
    prepare(rules.is_sandboxed)
    if project and report:
        with _course_extra():
            from kestrel.cli._grade_project import mark_project, tell_what_is_left

        kept = report.parent / f"{report.resolve().name}-marking"
        sheet = sheet or kept / "sheet.csv"
        if rules.is_sandboxed:
            require_hidden([kept])
        if kept.resolve().is_relative_to(folder.resolve()):
            raise ValueError(
                f"The secret would be among the hand-ins. Move --report out of {folder}."
            )
        with _saying_why_not(kept):
            marks, notices = mark_project(
                RUBRICS[project],
                hand_ins=folder,
                kept=kept,
                sheet=sheet,
                roster=listed,
                adjust=adjust,
                rule=rule,
                due=due,
                encoding=encoding,
                rules=rules,
                jobs=jobs or usable_cpus(),
            )
        with _writing(report):
            heading = title or f"Project {project}"
            write_report(report, marks, notices, listed, column, heading, "project.html", language)
        tell_what_is_left(marks, sheet, has_roster=bool(roster))
        return
    with tempfile.TemporaryDirectory() as scratch:
        classwork = Classwork(folder, Path(scratch), rules, listed, _days(days))
        students = [each for each in classwork.students if each.is_someone]
        tell_what_counts(classwork, has_totals=bool(report), is_told=bool(days))
        names = list(dict.fromkeys(name for each in students for name in each.asked))
        pool = classwork.exam.pool() if classwork.exam and weights else []
        points = read_weights(weights, names, encoding, pool, () if further else classwork.further)
        if report and not further:
            tell_what_is_optional([name for name in classwork.further if name not in points])
        by_hand = read_adjustments(adjust, students, points, encoding)
        entries = entries_of(students, points, by_hand, rule, due)
        classwork.rehearse()
        with _writing(out):
            write_sheet(out, _rows(classwork, jobs or usable_cpus()))
    if report:
        notices = [notice for each in classwork.students for notice in each.notices]
        with _writing(report):
            write_report(
                report, entries, notices, listed, column, title or NEW_TITLE, language=language
            )
        if column and not column.most:
            notes.print(f"The import gives {column.heading!r} the exercises' own points.")
    tell_of_files(classwork.students)
    tell_of_gaps(entries, has_totals=bool(report), has_roster=bool(roster))


@app.command()
def exam(
    questions: Annotated[Path, Argument(help="A Python file with SEED and questions(dice).")],
    roster: Annotated[Path, Option(help=ROSTER)],
    out: Annotated[Path, Option(help="A folder for the papers and the key.")] = Path("exam"),
    reply_to: Annotated[
        Path | None, Option(help="A Canvas download, whose files the papers will be comments on.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Write a notebook of your own questions for each student, and a key."""
    with _course_extra():
        from kestrel.cli._grade_notes import say
        from kestrel.course.grading.archive import Unpacker
        from kestrel.course.grading.exam import read_exam
        from kestrel.course.grading.owners import owners_of
        from kestrel.course.grading.papers import notebooks_for, write_papers
        from kestrel.course.grading.roster import read_roster
        from kestrel.course.grading.students import students_of
        from kestrel.course.grading.uploads import write_uploads

    _require_free(out, "key.csv", *filter(None, [questions, roster, reply_to]))
    asked, listed = read_exam(questions), read_roster(roster, encoding)
    notebooks = notebooks_for(asked, listed.people)
    with tempfile.TemporaryDirectory() as scratch:
        files = owners_of(Unpacker(Path(scratch)).files_in(reply_to), "") if reply_to else []
    students = [each for each in students_of(files, listed) if each.is_listed]
    papers = {each: {"paper.ipynb": x} for each, x in zip(students, notebooks, strict=True)}
    with _writing(out):
        write_papers(asked, listed.people, notebooks, out)
        left_out = write_uploads(out, "papers", papers, listed)
    for each in left_out if reply_to else []:
        say(f"{each.person.label} has no notebook or zip in {reply_to}. Send their paper by hand.")


@contextmanager
def _course_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(f"Grading needs {error.name}: install the `course` extra.") from error


def _refuse_for_a_project(**flags: object) -> None:
    for flag, given in flags.items():
        if given:
            raise ValueError(f"--{flag} is for exercises, so it cannot go with --project.")


def _require_free(folder: Path, ours: str, *needed: Path, flag: str = "--out") -> None:
    """An earlier folder of ours is renamed. No other may be."""
    is_empty = folder.is_dir() and not any(folder.iterdir())
    if folder.exists() and not is_empty and not (folder / ours).exists():
        raise ValueError(f"{folder} holds other files. Name a new folder with {flag}.")
    for path in needed:
        if path.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{folder} is written afresh, so {path} cannot be inside it.")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    from kestrel.course.grading.outputs import set_aside

    with _saying_why_not(path):
        if earlier := set_aside(path):
            notes.print(f"The earlier {path} is now {earlier}.")
        yield
    print(f"Wrote {path}.")


@contextmanager
def _saying_why_not(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"{path} could not be written: {error}") from error


def _days(text: str) -> list[int]:
    from kestrel.course.manifest import DAYS

    words = text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) in DAYS for word in words):
        raise ValueError(f"--days takes days from 1 to {max(DAYS)}, such as 7,8,9; not {text!r}.")
    return sorted(set(map(int, words)))


def _rows(classwork: "Classwork", jobs: int) -> Iterator["Row"]:
    from kestrel.course.grading.sheet import rows_of

    for work, marks in classwork.mark(jobs):
        passed = sum(result == "passed" for result, _ in marks.values())
        notes.print(f"{passed} of {len(marks)}  {work.notebook!r}")
        yield from rows_of(work, marks)
