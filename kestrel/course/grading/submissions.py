"""Find the notebooks in a folder, and tell whose each is and which day it answers."""

import re
from dataclasses import dataclass
from pathlib import Path

from kestrel.course.grading.notebook import Cell, read_cells
from kestrel.course.manifest import DAYS

MAX_BYTES = 50_000_000
SLUGS = "|".join(day.slug for day in DAYS.values())
DAY_IN_NAME = re.compile(rf"[ _-]*(?<![a-z])day[ _-]?(\d\d?)(?!\d)(_({SLUGS}))?", re.I)


@dataclass(frozen=True)
class Submission:
    student: str
    notebook: str  # its path within the folder
    day: int | None
    cells: list[Cell]
    problem: str | None  # why it cannot be marked


def notebooks_in(folder: Path) -> list[Path]:
    """Jupyter's checkpoints, and the shadow files of an archive made on a Mac, are left out."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() == ".ipynb"
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise ValueError(f"There are no .ipynb files in {folder}.")
    return found


def read_submission(folder: Path, path: Path) -> Submission:
    """The student is the subfolder, or else the file's name without the chapter's."""
    within = path.relative_to(folder)
    student = DAY_IN_NAME.sub("", path.stem).strip(" _-") or path.stem
    cells: list[Cell] = []
    problem = None
    try:
        if not path.is_file():
            raise ValueError(f"{path.name} is not a file.")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path.name} is over {MAX_BYTES // 10**6} MB. Clear its outputs.")
        cells = read_cells(path)
    except (ValueError, OSError) as error:
        problem = str(error)
    if (day := _day(cells, path.stem)) is None:
        problem = problem or "It has no `begin(N)` cell, and no day in its name."
    student = within.parts[0] if len(within.parts) > 1 else student
    return Submission(student, within.as_posix(), day, cells, problem)


def _day(cells: list[Cell], name: str) -> int | None:
    code = "\n".join(cell.source for cell in cells if cell.kind == "code")
    begun = re.findall(r"\bbegin\((\d\d?)\)", code)
    named = [found[1] for found in DAY_IN_NAME.finditer(name)]
    return next((int(day) for day in [*begun, *named] if int(day) in DAYS), None)
