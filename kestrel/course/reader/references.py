"""Kestrel's own answers, as code that a reader could have written."""

import inspect
import re
from pathlib import Path

from kestrel.course.checking.exercise import Exercise, Verdict
from kestrel.course.checking.extract import plain, standalone
from kestrel.course.manifest import PACKAGE
from kestrel.course.reader import saved
from kestrel.course.reader.earlier import FROM_FILE
from kestrel.course.reader.parts import all_parts

EARLIER = re.compile(r"^from kestrel\.course\.exercises\.day(\d+) import (\w+)$", re.M)


def answer_code(exercise: Exercise) -> str:
    """Whole, and under the exercise's name, so that it passes when it is pasted."""
    solution, name = exercise.solution, exercise.name
    if not callable(solution):
        return f"{name} = {solution!r}\n"
    source, own = standalone(solution, name), plain(solution).__name__
    if own == name:
        return source
    return re.sub(rf"(?m)^((?:async )?def|class) {own}\b", rf"\1 {name}", source).removesuffix(
        f"\n\n{name} = {own}\n"
    )


def answer_text(exercise: Exercise) -> str:
    """In Markdown: where our answer lives, its code, and why it is right."""
    home = ""
    if callable(exercise.solution):
        function = plain(exercise.solution)
        path = Path(inspect.getfile(function)).relative_to(PACKAGE.parent).as_posix()
        home = f"This is `{function.__qualname__}`, from `{path}`:\n\n"
    return f"{home}````python\n{answer_code(exercise)}````\n\n{exercise.explanation}"


def save_references(folder: Path) -> None:
    """Save every part, as passed, for the tests and benchmarks of a finished month.

    An answer that builds on an earlier part gets the saved one, as a reader's does.
    """
    folder.mkdir(parents=True, exist_ok=True)
    parts = list(all_parts())
    names = {exercise.name for _, exercise in parts}

    def own(found: re.Match[str]) -> str:
        return FROM_FILE.format(day=int(found[1]), name=found[2])

    for day, exercise in parts:
        source = standalone(exercise.solution, exercise.name)
        source = EARLIER.sub(lambda found: own(found) if found[2] in names else found[0], source)
        (path := folder / saved.path_of(day, exercise.name).name).write_text(source, "utf-8")
        saved.record_check(path, Verdict("passed", ""))
