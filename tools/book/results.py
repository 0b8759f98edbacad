"""Keep the small values that a chapter's cells compute, so that its page need not run them.

A browser cannot repeat a measurement, and yet a reader's code there may use one.
"""

import ast
import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from kestrel.course.checking.needs import statements
from kestrel.course.page.cells import rebuilt

RESULTS = "kestrel_results"  # in a cell's metadata: {name: its value, as `rebuilt` takes it}
KINDS = int, float, str, list, tuple, dict
LONGEST = 1000  # characters


def results_cell(notebook: NotebookNode) -> NotebookNode:
    """A cell to run after the notebook's last. It prints the results."""
    names = list(_computed_names(notebook))
    ask = f"print(__import__({__name__!r}, fromlist=['']).written({names}, globals()))"
    return new_code_cell(ask, id="results")


def note_results(notebook: NotebookNode, asked: NotebookNode) -> None:
    """Put each result that `results_cell` has printed in the metadata of the cell that made it."""
    homes = _computed_names(notebook)
    said = "".join(output.get("text", "") for output in asked.outputs)
    for name, result in json.loads(said).items():
        homes[name].metadata.setdefault(RESULTS, {})[name] = result


def written(names: list[str], values: Mapping[str, Any]) -> str:
    """Runs in the chapter's kernel. As JSON, each of these values that a short `repr` rebuilds."""
    found = {}
    for name in values.keys() & names:
        home = type(value := values[name]).__module__
        if isinstance(value, KINDS) or (is_dataclass(value) and home.startswith("kestrel.")):
            with suppress(Exception), np.printoptions(legacy="1.25"):  # it may hold anything
                text = f"{home}:{value!r}"
                may_hold_a_path = os.sep in text  # of the machine that builds the book
                if len(text) < LONGEST and not may_hold_a_path and rebuilt(text) == value:
                    found[name] = text
    return json.dumps(found, sort_keys=True)


def _computed_names(notebook: NotebookNode) -> dict[str, NotebookNode]:
    """Each name that is bound once, and not to a constant, with the cell that binds it."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    every = list(statements([cell.source for cell in cells]))
    times = Counter(name for each in every for name in each.binds)
    changed = {name for each in every for name in each.changes}
    return {
        name: cells[each.cell]
        for each in every
        if not {"exercise", "set-up"} & {*cells[each.cell].metadata.get("tags", [])}
        and isinstance(each.node, ast.Assign)
        and (each.binds & changed or any(isinstance(n, ast.Call) for n in ast.walk(each.node)))
        for name in each.binds
        if times[name] == 1
    }
