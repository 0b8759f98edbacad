"""`kestrel progress`: which parts of the engine the reader has written."""

import json
from contextlib import redirect_stdout
from dataclasses import asdict
from io import StringIO
from textwrap import indent, shorten
from typing import Annotated

from typer import Option

from kestrel.cli.shell import app, notes


@app.command()
def progress(
    as_json: Annotated[bool, Option("--json", help="Print a list of objects.")] = False,
) -> None:
    """Check the parts in my_kestrel/ (or in MY_KESTREL), and say what to write next."""
    from kestrel.course.reader import saved
    from kestrel.course.reader.progress import progress, what_next

    found = saved.folder().is_dir()
    said = (
        "Checking the parts in {}..." if found else "There is no {}. MY_KESTREL can name another."
    )
    notes.print(said.format(saved.folder().absolute()), style="dim")
    with redirect_stdout(StringIO()):  # a part may print
        standings = progress()
    if as_json:
        print(json.dumps([asdict(standing) for standing in standings]))
        return
    for s in standings:
        print(f"day {s.day}  {s.name:<24}{s.state}")
        if s.note:
            print(indent(shorten(s.note, 400), " " * 8))
    yours = [s for s in standings if s.state == "yours"]
    lines = sum(s.lines for s in yours)
    print(f"\n{len(yours)} of {len(standings)} parts are yours: {lines:,} lines of code.")
    print(what_next(standings))
