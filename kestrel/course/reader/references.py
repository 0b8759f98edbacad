"""Save Kestrel's own answers as a reader's, for the tests and benchmarks of a finished month."""

import re
from pathlib import Path

from kestrel.course.checking.extract import standalone
from kestrel.course.reader import saved
from kestrel.course.reader.parts import all_parts

EARLIER = re.compile(r"^from kestrel\.course\.exercises\.day(\d+) import (\w+)$", re.M)


def save_references(folder: Path) -> None:
    """An answer that builds on an earlier part gets the saved one, as a reader's does."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = list(all_parts())
    names = {exercise.name for _, exercise in parts}

    def own(found: re.Match[str]) -> str:
        line = f'{found[2]} = my_part({int(found[1])}, "{found[2]}")'
        return f"from kestrel.course.reader.my_part import my_part\n{line}"

    for day, exercise in parts:
        source = standalone(exercise.solution, exercise.name)
        source = EARLIER.sub(lambda found: own(found) if found[2] in names else found[0], source)
        (folder / saved.path_of(day, exercise.name).name).write_text(source, encoding="utf-8")
