"""What `kestrel grade`, `exam` and `quiz` share: options, and the care taken over their outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from kestrel.cli.shell import notes

ROSTER = "The class, as a CSV file from Canvas, Moodle or Blackboard, or a list of names."
Encoding = Annotated[str | None, Option(help="Of the CSV files, such as cp1251.")]


@contextmanager
def course_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(f"Grading needs {error.name}: install the `course` extra.") from error


def require_free(folder: Path, ours: str, *needed: Path, flag: str = "--out") -> None:
    """An earlier folder of ours is renamed. No other may be."""
    is_empty = folder.is_dir() and not any(folder.iterdir())
    if folder.exists() and not is_empty and not (folder / ours).exists():
        raise ValueError(f"{folder} holds other files. Name a new folder with {flag}.")
    for path in needed:
        if path.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{folder} is written afresh, so {path} cannot be inside it.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    from kestrel.course.grading.outputs import set_aside

    with saying_why_not(path):
        if earlier := set_aside(path):
            notes.print(f"The earlier {path} is now {earlier}.")
        yield
    print(f"Wrote {path}.")


@contextmanager
def saying_why_not(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"{path} could not be written: {error}") from error
