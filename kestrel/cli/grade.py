"""`kestrel grade`: mark students' notebooks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kestrel.cli.shell import app, notes


@app.command()
def grade(
    folder: Annotated[Path, Argument(help="Notebooks, loose or in a folder for each student.")],
    out: Annotated[Path, Option(help="The CSV to write.", dir_okay=False)] = Path("grades.csv"),
    checks: Annotated[Path | None, Option(help="A Python file of private checks.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each exercise.", min=1)] = 120,
    memory_gib: Annotated[float, Option(help="Memory for each notebook.", min=0.1)] = 4,
) -> None:
    """Mark the exercises in submitted notebooks. This runs students' code, with your rights."""
    try:
        from kestrel.course.checking.exercise import days_with_exercises, exercises_of
    except ModuleNotFoundError as error:
        raise ValueError(f"Grading needs {error.name}: install the `course` extra.") from error
    from kestrel.course.grading.judge import private_checks
    from kestrel.course.grading.marking import Limits
    from kestrel.course.grading.sheet import Row, rows_for, set_aside, write_sheet
    from kestrel.course.grading.submissions import notebooks_in, read_submission

    paths, limits = notebooks_in(folder), Limits(timeout, int(memory_gib * 2**30))
    unknown = set(private_checks(checks))
    for day in days_with_exercises():
        unknown -= exercises_of(day).keys() if unknown else set()
    if unknown:
        raise ValueError(f"{checks} has a check for {unknown.pop()!r}, which is no exercise.")

    def rows() -> Iterator[Row]:
        for path in paths:
            work = read_submission(folder, path)
            marked = list(rows_for(work, checks and checks.resolve(), limits))
            notes.print(f"{sum(row[3] for row in marked)} of {len(marked)}  {work.notebook!r}")
            yield from marked

    try:
        if earlier := set_aside(out):
            notes.print(f"The earlier {out} is now {earlier}.")
        write_sheet(out, rows())
    except OSError as error:
        raise ValueError(f"{out} could not be written: {error}") from error
    print(f"Wrote {out}.")
