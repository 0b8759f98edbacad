"""The chapters as they were given out, which a student's copy is compared with."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from kestrel.course.grading.notebook import Cell, days_begun, exercises_on, read_cells

HEADING = re.compile(r"# (Day|Appendix) \d+: ")
SECTION = re.compile(r"^## (.*)", re.M)
FURTHER = "Going further"  # a section whose heading starts so is not on the main path


@cache
def chapters_in(folder: Path) -> list[list[Cell]]:
    found = []
    for path in sorted(folder.glob("*.ipynb")):
        try:
            found.append(read_cells(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    return found


@cache
def texts_in(folder: Path) -> frozenset[str]:
    return frozenset(cell.text for cells in chapters_in(folder) for cell in cells)


def chapter_of(folder: Path, day: int) -> list[Cell]:
    """Empty if the folder has none."""
    return next((cells for cells in chapters_in(folder) if day in days_begun(cells)), [])


def is_whole(cells: Sequence[Cell]) -> bool:
    """Whether it is a copy of a chapter, with its text, and not only the answers."""
    return any(cell.kind == "markdown" and HEADING.match(cell.text) for cell in cells)


def on_the_main_path(cells: Sequence[Cell]) -> set[str]:
    """The exercises that a copy of a chapter does not say can be skipped."""
    names, section = set[str](), ""
    for cell in cells:
        if cell.kind == "markdown":
            section = [section, *SECTION.findall(cell.text)][-1]
        elif not section.startswith(FURTHER):
            names.update(cell.checks)
    return names


def not_in_edition(cells: Sequence[Cell], day: int, folder: Path) -> set[str]:
    """The exercises that a whole chapter lacks, with the text that sets them as well as the cell.

    An earlier edition lacks those added since. If only the cell is gone, the student deleted it.
    """
    if not is_whole(cells):
        return set()
    texts = {cell.text for cell in cells}
    present = {name for cell in cells for name in cell.checks}
    for above, cell in pairwise(chapter_of(folder, day)):
        if above.kind == "markdown" and above.text in texts:
            present.update(cell.checks)
    return set(exercises_on([day])) - present


def filled_in(folder: Path, day: int, answers: Mapping[str, str]) -> list[Cell]:
    """The day's chapter, with each answer in its exercise's cell, as if pasted there."""
    opening = [Cell("code", f"from kestrel.course import begin\ntoday = begin({day})")]
    chapter = chapter_of(folder, day) or opening
    pasted = {
        name: Cell("code", f'{code}\ntoday.check("{name}", {name})')
        for name, code in answers.items()
    }
    cells = [pasted.pop(cell.checks[0], cell) if cell.checks else cell for cell in chapter]
    return [*cells, *pasted.values()]
