"""An instructor's own checks, which add to the book's or replace them."""

import os
import runpy
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.manifest import PACKAGE

Check = Callable[[Any], object]
FAILED = "It failed the instructor's check."


@dataclass(frozen=True)
class PrivateChecks:
    folder: Path = Path()
    replacing: dict[str, Check] = field(default_factory=dict)
    extra: dict[str, Check] = field(default_factory=dict)

    def applied_to(self, exercise: Exercise) -> Exercise:
        first = exercise.check
        if exercise.name in self.replacing:
            first = lenient(self.replacing[exercise.name], self.folder)

        def both(answer: Any) -> Any:
            shown = first(answer)
            lenient(self.extra[exercise.name], self.folder)(answer)
            return shown

        return replace(exercise, check=both if exercise.name in self.extra else first)

    def names(self) -> set[str]:
        return {*self.replacing, *self.extra}

    def only(self, names: Collection[str]) -> "PrivateChecks":
        tables = ({n: t[n] for n in names if n in t} for t in (self.replacing, self.extra))
        return PrivateChecks(self.folder, *tables)


def read_checks(path: Path | None) -> PrivateChecks:
    if path is None:
        return PrivateChecks()
    defined = run_file(path)
    tables = [defined[name] for name in ("CHECKS", "EXTRA_CHECKS") if name in defined]
    if not tables or not all(
        isinstance(t, dict) and all(map(callable, t.values())) for t in tables
    ):
        raise ValueError(f'{path} must define EXTRA_CHECKS = {{"exercise name": function, ...}}.')
    return PrivateChecks(
        path.resolve().parent, defined.get("CHECKS", {}), defined.get("EXTRA_CHECKS", {})
    )


def require_known_names(path: Path | None) -> None:
    if unknown := read_checks(path).names() - day_of_exercise().keys():
        raise ValueError(f"{path} has a check for {min(unknown, key=str)!r}, which is no exercise.")


def run_file(path: Path) -> dict[str, Any]:
    """An instructor's file may open the data, and import the modules, that lie beside it."""
    whole = path.resolve()
    try:
        with _inside(whole.parent):
            return runpy.run_path(str(whole))
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} did not run: {error!r}") from error


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    """The folder's own modules are forgotten afterwards, so that a pickle holds their code."""
    before = set(sys.modules)
    sys.path.append(str(folder))
    try:
        with chdir(folder):
            yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            file = str(getattr(sys.modules[name], "__file__", ""))
            own = folder / name.partition(".")[0]
            if own != PACKAGE and file.startswith((f"{own}.py", f"{own}{os.sep}")):
                del sys.modules[name]


def lenient(check: Check, folder: Path) -> Callable[[Any], str]:
    """A private check runs in its file's folder. It may use plain asserts, or return a truth."""

    def run(answer: Any) -> str:
        try:
            with _inside(folder):
                said = check(answer)
        except AssertionError as error:
            raise Wrong(str(error) or FAILED) from error
        if isinstance(said, str):
            return said
        if said is not None and not np.asarray(said).all():
            raise Wrong(FAILED)
        return "It passed the instructor's check."

    return run
