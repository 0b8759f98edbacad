"""`kestrel grade`: mark what a class has handed in."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kestrel.base.limits import usable_cpus
from kestrel.cli._teaching import ROSTER, Encoding, course_extra, require_free
from kestrel.cli.shell import app

DUE = "The deadline, for Blackboard, whose files say when they came."
GRADES = Path("grades.csv")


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
    with course_extra():
        from kestrel.cli._grade_exercises import grade_exercises
        from kestrel.cli._grade_job import Job
        from kestrel.course.grading.imports import column_for
        from kestrel.course.grading.kernel import Limits
        from kestrel.course.grading.late import read_rule
        from kestrel.course.grading.launch import prepare
        from kestrel.course.grading.marking import Rules
        from kestrel.course.grading.private import require_known_names
        from kestrel.course.grading.roster import read_roster
        from kestrel.course.grading.sandbox import require_hidden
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
        require_free(report, "gradebook.csv", *paths, flag="--report")
    require_known_names(checks)
    rule, listed = read_rule(late) if late else None, read_roster(roster, encoding)
    column = column_for(listed, title) if report else None
    limits = Limits(timeout, int(memory_gib * 2**30))
    rules = Rules(checks, limits, exam, chapters or CHAPTERS, is_sandboxed=not no_sandbox)
    if rules.is_sandboxed:
        require_hidden([*paths, report or out])
    prepare(rules.is_sandboxed)
    job = Job(
        hand_ins=folder,
        roster=listed,
        has_roster=bool(roster),
        rules=rules,
        at_once=jobs or usable_cpus(),
        adjust=adjust,
        late=rule,
        due=due,
        encoding=encoding,
        column=column,
        title=title,
        language=language,
    )
    if project and report:
        with course_extra():
            from kestrel.cli._grade_project import grade_project

        grade_project(job, project, report, sheet)
    else:
        grade_exercises(job, out, report, days, further, weights)


def _refuse_for_a_project(**flags: object) -> None:
    for flag, given in flags.items():
        if given:
            raise ValueError(f"--{flag} is for exercises, so it cannot go with --project.")
