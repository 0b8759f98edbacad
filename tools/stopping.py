"""An IPython extension for the chapters' tests: it presses Stop in a cell, at a seeded moment.

The moment is the Nth call that one statement makes, or that statement's end if it comes sooner.
So it does not depend on the machine's speed.
"""

import ast
import signal
import sys
from collections.abc import Iterator, Mapping
from inspect import getsource, isfunction
from random import Random
from types import FrameType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.magic import Magics, cell_magic, magics_class

from kestrel.course.reader.today import Today

OURS = "kestrel", "__main__"  # the package, and the cells
MAKERS = {"LLM", "my_engine", "Server", "my_server"}  # what these make has threads of its own
LATEST = 10_000  # calls. A step of the real model makes a few thousand


def is_stateful(value: object) -> bool:
    """An engine, a pool, a model: any object of ours that can change, or a collection with one."""
    if isinstance(value, list | tuple | dict):
        return any(map(is_stateful, value.values() if isinstance(value, dict) else value))
    frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
    return type(value).__module__.startswith(OURS) and not frozen and not isinstance(value, Today)


def reaches_state(node: ast.AST, namespace: Mapping[str, Any], cell: ast.Module) -> bool:
    """Whether it makes an engine or names an earlier cell's state, itself or through functions."""
    defined = {x.name: x for x in cell.body if isinstance(x, ast.FunctionDef | ast.ClassDef)}
    waiting, seen = [node], set[str]()
    while waiting:
        names = {x.id for x in ast.walk(waiting.pop()) if isinstance(x, ast.Name)} - seen
        seen |= names
        for name in names:
            if name in defined:
                waiting.append(defined[name])
            elif isfunction(value := namespace.get(name)) and value.__globals__ is namespace:
                waiting.append(ast.parse(getsource(value).strip()))
            elif name in MAKERS or is_stateful(value):
                return True
    return False


def places(body: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], ast.stmt]]:
    """Each statement that calls something, with its block. An `if` counts as one statement."""
    for each in body:
        is_definition = isinstance(each, ast.FunctionDef | ast.ClassDef)
        if not is_definition and any(isinstance(x, ast.Call) for x in ast.walk(each)):
            yield body, each
        if isinstance(each, ast.For | ast.While | ast.With | ast.Try):
            yield from places(each.body)


class Button:
    """Counts the moments at which Python looks for a signal: a call's start, and a C call's end."""

    def __init__(self, calls: int) -> None:
        self.left, self.pressed = calls, False

    def watch(self) -> None:
        if not self.pressed:
            sys.setprofile(self._count)

    def press(self) -> None:
        sys.setprofile(None)
        if not self.pressed:
            self.pressed = True
            signal.raise_signal(signal.SIGINT)

    def _count(self, frame: FrameType, event: str, _: object) -> None:
        if event in ("call", "c_return") and frame.f_globals.get("__name__", "").startswith(OURS):
            self.left -= 1
            if not self.left:
                self.press()


def with_a_stop(source: str, namespace: dict[str, Any], dice: Random) -> ast.Module | None:
    """The cell, with Stop between its first and last use of state. None if it uses none."""
    cell = ast.parse(TransformerManager().transform_cell(source))
    found = list(places(cell.body))
    if not (uses := [each for _, each in found if reaches_state(each, namespace, cell)]):
        return None
    first, last = uses[0].lineno, max(each.end_lineno or 0 for each in uses)
    block, chosen = dice.choice([place for place in found if first <= place[1].lineno <= last])
    namespace["_button"] = Button(round(LATEST ** dice.random()))
    watch, press = ast.parse("_button.watch(); _button.press()").body
    at = block.index(chosen)
    block[at : at + 1] = watch, chosen, press
    cell.body.append(press)  # in case an exception or a `continue` went round the first
    return cell


@magics_class
class Stopping(Magics):
    error: BaseException | None = None

    @cell_magic
    def stop(self, seed: str, source: str) -> None:
        """`%%stop SEED` stops a cell that uses an engine or shared state. Any other runs whole."""
        shell: Any = self.shell
        if not (cell := with_a_stop(source, shell.user_ns, Random(seed))):
            shell.run_cell(source).raise_error()
            return
        try:
            exec(compile(cell, shell.compile.cache(source), "exec"), shell.user_ns)
        except KeyboardInterrupt as error:
            self.error = error  # a notebook keeps it too, and so whatever its frames hold
        else:
            raise AssertionError("Stop did not stop the cell.")
        finally:
            sys.setprofile(None)

    @cell_magic
    def again(self, _: str, source: str) -> None:
        """`%%again` runs a cell whole. A request left behind would spoil timings, and not raise."""
        shell: Any = self.shell
        shell.run_cell(source).raise_error()
        for name, value in shell.user_ns.items():
            # By its name, so that each chapter imports PyTorch only when a reader's would.
            stats = value.stats() if type(value).__name__ == "LLM" else {}
            if stats.get("waiting") or stats.get("running"):
                raise AssertionError(f"Requests were left in `{name}`.")


def load_ipython_extension(shell: Any) -> None:
    shell.register_magics(Stopping)
