"""An answer as a new process would have it. A browser has no second process, so this is staged."""

import ast
import builtins
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO
from typing import Any

from kestrel.course.checking.extract import definition, standalone

NAME = "restarted_answer"
PER_PROCESS = (builtins, "hash"), (builtins, "id"), (os, "getpid")
WHAT_DIFFERS = (
    "Python's `hash` and `id` may give other numbers in a new process or another Python, a random "
    "salt is drawn again, and a counter, a dictionary or a class attribute starts afresh."
)


@contextmanager
def new_process(answer: Any, number: int) -> Iterator[Any]:
    """Run the answer's source again, with a `hash` and an `id` that depend on `number`."""
    source, real = _source_of(answer), [getattr(owner, name) for owner, name in PER_PROCESS]
    try:
        for (owner, name), function in zip(PER_PROCESS, real, strict=True):
            setattr(owner, name, _salted(function, number, getattr(answer, "__module__", "")))
        yield _loaded(source, answer)
    finally:
        for (owner, name), function in zip(PER_PROCESS, real, strict=True):
            setattr(owner, name, function)


def _salted(real: Callable[..., int], number: int, home: str) -> Callable[..., int]:
    """Only the reader's code sees the salt: libraries have tables that were filled without it."""

    def salted(*arguments: Any) -> int:
        value, caller = real(*arguments), sys._getframe(1).f_globals
        name = caller.get("__name__")
        in_library = name != home and (caller.get("__package__") or name in sys.stdlib_module_names)
        return value if in_library else abs((value, number).__hash__())

    return salted


class _CallHash(ast.NodeTransformer):
    """`x.__hash__()` and `bytes.__hash__(x)` are `hash(x)`, but cannot be replaced as it can."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "__hash__":
            return ast.Call(ast.Name("hash", ast.Load()), node.args or [node.func.value], [])
        return node


def _source_of(answer: Any) -> str:
    """As it would be saved, or "" if it cannot be."""
    if found := definition(answer):
        linecache.checkcache(found.file)  # a saved part may have been edited since it was read
    try:
        return ast.unparse(_CallHash().visit(ast.parse(standalone(answer, NAME))))
    except ValueError:
        return ""


def _loaded(source: str, answer: Any) -> Any:
    """An answer that cannot be saved and loaded stays as it is. Saving will tell the reader why."""
    namespace: dict[str, Any] = {"__name__": "restarted"}
    with suppress(Exception), redirect_stdout(StringIO()):
        exec(source, namespace)
    return namespace.get(NAME, answer)
