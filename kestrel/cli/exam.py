"""`kestrel exam`: write each student's paper."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kestrel.cli._teaching import ROSTER, Encoding, course_extra, require_free, writing
from kestrel.cli.shell import app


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
    with course_extra():
        from kestrel.cli._grade_notes import say
        from kestrel.course.grading.archive import Unpacker
        from kestrel.course.grading.exam import read_exam
        from kestrel.course.grading.owners import owners_of
        from kestrel.course.grading.papers import notebooks_for, write_papers
        from kestrel.course.grading.roster import read_roster
        from kestrel.course.grading.students import students_of
        from kestrel.course.grading.uploads import write_uploads

    require_free(out, "key.csv", *filter(None, [questions, roster, reply_to]))
    asked, listed = read_exam(questions), read_roster(roster, encoding)
    notebooks = notebooks_for(asked, listed.people)
    with tempfile.TemporaryDirectory() as scratch:
        files = owners_of(Unpacker(Path(scratch)).files_in(reply_to), "") if reply_to else []
    students = [each for each in students_of(files, listed) if each.is_listed]
    papers = {each: {"paper.ipynb": x} for each, x in zip(students, notebooks, strict=True)}
    with writing(out):
        write_papers(asked, listed.people, notebooks, out)
        left_out = write_uploads(out, "papers", papers, listed)
    for each in left_out if reply_to else []:
        say(f"{each.person.label} has no notebook or zip in {reply_to}. Send their paper by hand.")
