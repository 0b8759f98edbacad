"""The day that teaches a function or a class, where that is not the day of its module."""

import ast
from collections.abc import Iterator
from functools import cache

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import plain
from kestrel.course.grading.notebook import read_cells
from kestrel.course.manifest import DAYS, Day
from tools.book.places import ROOT


@cache
def taught() -> dict[str, int]:
    """By full name: the first day on which the reader writes it, or else the first to print it."""
    backwards = list(reversed(DAYS.values()))
    return {
        name: day.number for find in (_shown, _written) for day in backwards for name in find(day)
    }


def _written(day: Day) -> Iterator[str]:
    for exercise in exercises_of(day.number).values():
        if callable(exercise.solution):
            solution = plain(exercise.solution)
            code = getattr(solution, "__code__", None)  # a kernel's own name has a suffix
            yield f"{solution.__module__}.{code.co_qualname if code else solution.__qualname__}"


def _shown(day: Day) -> Iterator[str]:
    cells = [cell for cell in read_cells(ROOT / "notebooks" / day.notebook) if cell.kind == "code"]
    imported: dict[str, str] = {}
    for node in (
        x for cell in cells for statement in cell.statements() for x in ast.walk(statement)
    ):
        match node:
            case ast.ImportFrom(module, names):
                imported |= {each.asname or each.name: f"{module}.{each.name}" for each in names}
            case ast.Call(ast.Name("show"), things):
                for first, dot, rest in (ast.unparse(thing).partition(".") for thing in things):
                    yield imported.get(first, first) + dot + rest
