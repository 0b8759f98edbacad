"""Run a reader's cell as if the cells above it had run, by running only what it needs of them."""

import ast
import importlib
import linecache
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace
from typing import Any

from kestrel.course.checking.extract import DEFINITIONS, IMPORTS
from kestrel.course.checking.needs import needed, statements
from kestrel.course.checking.watching import watched

FILE = "<your code>"
MOST_SECONDS_ABOVE = 3  # an experiment that numba compiles would take hours as plain Python


class Session:
    """One attempt's names. None is left over from the attempt before.

    `results` has, as `rebuilt` takes them, what the cells above computed when the book was built.
    """

    def __init__(self, results: Mapping[str, str] | None = None) -> None:
        self.results = results or {}
        # A cell that was pasted from a notebook ends with `today.check`. Here a button does that.
        today = SimpleNamespace(check=lambda name, answer: None)
        self.names: dict[str, Any] = {"__name__": "__main__", "today": today}
        self.unmade: dict[str, str] = {}  # a name that is wanted from above, and what went wrong

    def run(self, code: str, above: Sequence[str]) -> None:
        """As in a notebook, the value of a last expression is shown."""
        compile(code, FILE, "exec")  # raises SyntaxError before anything runs
        self._prepare([cell for cell in above if _parses(cell)], _from_above(code))
        _remember(FILE, code)
        body = ast.parse(code).body
        last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
        exec(compile(ast.Module(body, []), FILE, "exec"), self.names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), FILE, "eval"), self.names)
            print("" if value is None else f"{value!r}\n", end="")

    def _prepare(self, cells: Sequence[str], wanted: set[str]) -> None:
        to_run = needed(cells, wanted, given={*self.names, *self.results})
        if recorded := sorted(wanted.union(*(x.uses for x in to_run)) & self.results.keys()):
            self.names |= {name: rebuilt(self.results[name]) for name in recorded}
            print(f"Taken from the book's own run of the cells above: {', '.join(recorded)}.")
        for statement in to_run:
            _remember(file := f"<cell {statement.cell + 1} above>", cells[statement.cell])
            program = compile(ast.Module([statement.node], []), file, "exec")
            try:
                with redirect_stdout(StringIO()):
                    if isinstance(statement.node, (*IMPORTS, *DEFINITIONS)):
                        exec(program, self.names)
                    else:
                        watched(_time_limit(MOST_SECONDS_ABOVE), exec, program, self.names)
            except Exception as error:  # the answer may do without it
                earlier = (self.unmade[name] for name in statement.uses & self.unmade.keys())
                why = next(earlier, f"{type(error).__name__}: {error}")
                self.unmade |= dict.fromkeys(statement.binds - self.names.keys(), why)


def rebuilt(result: str) -> Any:
    """The value of "module:repr", where the module is that of the value's class."""
    module, _, text = result.partition(":")
    return eval(text, dict(vars(importlib.import_module(module))))


def _time_limit(seconds: float) -> Callable[..., Any]:
    end = time.monotonic() + seconds

    def trace(*_: object) -> Callable[..., Any]:
        if time.monotonic() > end:
            raise TimeoutError("it is too slow for a browser, so run it in the notebook")
        return trace

    return trace


def _from_above(code: str) -> set[str]:
    wanted: set[str] = set()
    own: set[str] = set()
    for statement in statements([code]):
        wanted |= statement.uses - own
        own |= statement.binds
    return wanted


def _parses(cell: str) -> bool:
    """A cell above may be an answer that is half written."""
    try:
        compile(cell, "cell", "exec")
    except SyntaxError:
        return False
    return True


def _remember(file: str, source: str) -> None:
    """Tracebacks and saving read a function's source from here."""
    linecache.cache[file] = len(source), None, source.splitlines(True), file
