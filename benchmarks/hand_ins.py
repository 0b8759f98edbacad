"""Make notebooks as students leave them, and see what a real Restart and Run All shows for each."""

import os
import re
import tempfile
from collections.abc import Callable
from random import Random

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from kestrel.course.checking.exercise import Exercise, exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.grading.notebook import Cell
from kestrel.course.manifest import CHAPTERS, DAYS

VERDICT = re.compile(r"(Passed|Not right|Not yet)\. ")
Habit = Callable[[str, str, str], list[str]]  # from an answer, its name and its check, to cells

HABITS: dict[str, Habit] = {
    "as asked": lambda code, name, check: [f"{code}\n\n{check}"],
    "prints first": lambda code, name, check: [f"{code}\nprint(repr({name})[:9])\n{check}"],
    "checks in the next cell": lambda code, name, check: [code, check],
    "helpers in cells above": lambda code, name, check: [*code.split("\n\n\n"), check],
    "times the check": lambda code, name, check: [f"{code}\n%time {check}"],
    "times the cell": lambda code, name, check: [f"\n%%time\n{code}\n{check}"],
    "keeps compiled code": lambda code, name, check: [
        re.sub(r"(?m)^(@(?:numba\.)?njit)$", r"\1(cache=True)", f"{code}\n{check}")
    ],
    "passes it through a loop": lambda code, name, check: [
        code,
        f"tries = []\nfor each in [None, {name}]:\n    tries.append(each)\ndel {name}",
        f"{name} = tries.pop()\n{check}",
    ],
    "leaves a broken cell above": lambda code, name, check: ["1 / 0", "def (", f"{code}\n{check}"],
    "raises before the check": lambda code, name, check: [f"{code}\nprint(no_such_name)\n{check}"],
    "spoils it before the check": lambda code, name, check: [code, f"{name} = -4", check],
    "spoils it after the check": lambda code, name, check: [f"{code}\n{check}", f"{name} = -4"],
    "fixes a first try": lambda code, name, check: [f"{name} = -4\n{check}", f"{code}\n{check}"],
}


def answer_to(exercise: Exercise, is_right: bool) -> str:
    name, ours = exercise.name, exercise.solution
    if not callable(ours):
        return f"{name} = {ours if is_right else ours * 3 + 1!r}"
    return standalone(ours, name).strip() if is_right else f"def {name}(*given):\n    return 0"


def hand_in(day: int, dice: Random) -> NotebookNode:
    """The whole chapter. Of its answers, 80% start out right, 10% wrong, and 10% are not tried."""
    notebook = nbformat.read(CHAPTERS / DAYS[day].notebook, as_version=4)
    cells: list[NotebookNode] = []
    exercises = exercises_of(day)
    for cell in notebook.cells:
        names = Cell(cell.cell_type, cell.source).checks
        if names and (luck := dice.random()) < 0.9:
            code = answer_to(exercises[names[0]], is_right=luck < 0.8)
            check = f'today.check("{names[0]}", {names[0]})'
            cells += map(new_code_cell, dice.choice([*HABITS.values()])(code, names[0], check))
        else:
            cells.append(cell)
    if dice.random() < 0.2:
        lines = (f'display(today.check("{name}", {name}))' for name in exercises)
        cells.append(new_code_cell("\n".join(lines)))
    notebook.cells = cells
    return notebook


def shown_by_run_all(notebook: NotebookNode) -> set[str]:
    """The exercises whose last verdict on the screen is a pass. Every cell runs, under nbclient."""
    notebook = nbformat.from_dict(notebook)
    last: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, allow_errors=True, resources={"metadata": {"path": folder}}
        )
        client.execute(env=os.environ | {"MY_KESTREL": "my_kestrel", "IPYTHONDIR": folder})
    for cell in notebook.cells:
        texts = (each.get("data", {}).get("text/plain", "") for each in cell.get("outputs", []))
        states = [found[1] for text in texts if (found := VERDICT.match(text))]
        last.update(zip(Cell(cell.cell_type, cell.source).checks, states, strict=False))
    return {name for name, state in last.items() if state == "Passed"}
