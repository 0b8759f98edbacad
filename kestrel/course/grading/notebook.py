"""Read a notebook or a script as cells, and see which days and exercises they hold."""

import ast
import importlib.util
import json
import linecache
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

from IPython.core.inputtransformer2 import TransformerManager

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import DEFINITIONS, IMPORTS
from kestrel.course.manifest import DAYS

CHECK = re.compile(r"""^[^#\n]*?\btoday\.check\(\s*["'](\w+)["']""", re.M)
BEGIN = re.compile(r"^[^#\n]*?\bbegin\(\s*(?:day\s*=\s*)?(\d\d?)\s*\)", re.M)
BINDING = re.compile(r"^(?:(?:def|class) +(\w+)|(\w+) *=)", re.M)
NEW_CELL = re.compile(r"^# (?:%%|In\[).*\n", re.M)  # as editors and Jupyter write a script


@dataclass(frozen=True)
class Cell:
    kind: str  # "code" or "markdown"
    source: str

    @property
    def text(self) -> str:
        """Without the line ends and outer space that an editor may change."""
        return "\n".join(line.rstrip() for line in self.source.strip().splitlines())

    @property
    def checks(self) -> list[str]:
        """The exercises that this cell asks to have checked."""
        return CHECK.findall(self.source) if self.kind == "code" else []

    def statements(self) -> list[ast.stmt]:
        """With magics turned into calls, and the line numbers kept."""
        source = re.sub(r"\A%%(time|capture)\b.*", "", self.source)  # these only wrap the cell
        margin = "\n" * (len(source) - len(source.lstrip("\n")))
        return ast.parse(margin + TransformerManager().transform_cell(source)).body


def read_cells(path: Path) -> list[Cell]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [Cell(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"It is not a Jupyter notebook ({error}).") from error


def notebook_of(cells: Sequence[Cell]) -> bytes:
    unrun: dict[str, Any] = {"execution_count": None, "outputs": []}
    written: list[dict[str, Any]] = [
        {"cell_type": cell.kind, "id": f"cell-{place}", "metadata": {}, "source": cell.source}
        | (unrun if cell.kind == "code" else {})
        for place, cell in enumerate(cells)
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}}
    return json.dumps(notebook | {"cells": written}, indent=1).encode()


def read_script(path: Path) -> list[Cell]:
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (ValueError, SyntaxError) as error:
        raise ValueError("It is not UTF-8 text.") from error
    return [Cell("code", part) for part in NEW_CELL.split(source)]


@cache
def day_of_exercise() -> dict[str, int]:
    return {name: day for day in DAYS for name in exercises_of(day)}


def exercises_on(days: Iterable[int]) -> list[str]:
    return [name for day in days for name in exercises_of(day)]


def code_in(cells: Sequence[Cell]) -> str:
    return "\n".join(cell.text for cell in cells if cell.kind == "code")


def days_begun(cells: Sequence[Cell]) -> list[int]:
    return [day for day in dict.fromkeys(map(int, BEGIN.findall(code_in(cells)))) if day in DAYS]


def days_answered(cells: Sequence[Cell]) -> list[int]:
    """Those of the exercises whose names the cells define."""
    names = {"".join(found) for found in BINDING.findall(code_in(cells))}
    return sorted({day for name, day in day_of_exercise().items() if name in names})


def answers_in(
    cells: list[Cell], names: Collection[str] | None = None, starting: Callable[[str], object] = str
) -> Iterator[tuple[str, Any]]:
    """Yield each exercise's name, and its answer or the exception that its cell raised.

    This is a quick look at the book's own chapters, in this process. `marking.py` gives marks.
    The last cell that checks an exercise runs whole. Of the others, only definitions run.
    `starting` is told each name before its turn. An exercise that no cell checks gets whatever has
    its name at the end.
    """
    code = [cell for cell in cells if cell.kind == "code"]
    last = {name: number for number, cell in enumerate(code) for name in cell.checks}
    wanted = list(last if names is None else names)
    given: dict[str, Any] = {}
    # Magics and shell commands do nothing here.
    namespace: dict[str, Any] = {"__name__": "__main__", "get_ipython": Mock(), "display": Mock()}
    for number, cell in enumerate(code):
        file = f"<cell {number} of {id(namespace)}>"
        linecache.cache[file] = len(cell.source), None, cell.source.splitlines(True), file
        namespace["today"] = SimpleNamespace(check=given.__setitem__, hint=str, answer=str)
        if not (here := [name for name in wanted if last.get(name) == number]):
            _run_preamble(cell, file, namespace)
            continue
        starting(here[0])
        failure: BaseException | None = None
        try:
            exec(compile(ast.Module(cell.statements(), []), file, "exec"), namespace)
        except BaseException as error:  # sys.exit() too
            failure = error
        for name in here:
            starting(name)
            yield name, given.pop(name, failure)
    for name in wanted:
        if name not in last:
            starting(name)
            yield name, namespace.get(name)


def _run_preamble(cell: Cell, file: str, namespace: dict[str, Any]) -> None:
    with suppress(SyntaxError, ValueError):
        for statement in filter(_is_preamble, cell.statements()):
            with suppress(Exception):
                exec(compile(ast.Module([statement], []), file, "exec"), namespace)


def _is_preamble(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):  # a constant, such as TILE = 32
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, (*IMPORTS, *DEFINITIONS))
