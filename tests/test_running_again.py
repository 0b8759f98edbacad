"""Any cell can be run again, in any order. These rules need only the chapters' source.

`python -m tools.run_tests --again` runs and stops the cells, and finds the rest.
"""

import ast
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from kestrel.course.checking.extract import DEFINITIONS, IMPORTS
from kestrel.course.checking.needs import statements
from kestrel.course.manifest import DAYS
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from tools import run_tests, stopping

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:5])


def code_of(path):
    """The code cells' source, and which of them are exercises."""
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    tagged = {n for n, cell in enumerate(cells) if "exercise" in cell["metadata"].get("tags", [])}
    return ["".join(cell["source"]) for cell in cells], tagged


def unnested(node):
    """Simple statements, in the order in which they first run."""
    match node:
        case ast.For(target, source) | ast.withitem(source, ast.expr() as target):
            yield f"{ast.unparse(target)} = {ast.unparse(source)}"
        case ast.If(test) | ast.While(test) | ast.withitem(test):
            yield ast.unparse(test)
        case ast.ExceptHandler(name=str(name)):
            yield f"{name} = None"
        case ast.stmt() if not isinstance(node, ast.With | ast.Try):
            yield ast.unparse(node)
            return
    for part in ("items", "body", "handlers", "orelse", "finalbody"):
        for child in getattr(node, part, []):
            yield from unnested(child)


def steps(cells):
    return list(statements(["\n".join(unnested(ast.parse(cell))) for cell in cells]))


def taken_from_other_cells(everything):
    """Each (cell, name) that is read without that run of the cell having bound it."""
    makers = defaultdict(list)  # a function or a lambda reads its globals when it is called
    for step in everything:
        if isinstance(step.node, DEFINITIONS) or "lambda" in ast.unparse(step.node):
            for name in step.binds | step.changes:
                makers[name].append(step)

    def reach(names, cell, bound):
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                for maker in makers[name]:
                    if maker.cell == cell if name in bound else maker.cell < cell:
                        waiting += maker.uses
        return found

    taken, bound = set(), defaultdict(set)
    for step in everything:
        here = bound[step.cell]
        if not isinstance(step.node, DEFINITIONS):
            read = reach(step.uses, step.cell, here)
            # A slider calls its function long after its cell has run.
            taken |= {(step.cell, name) for name in (read if "Knobs" in step.uses else read - here)}
        here |= step.binds
    for step in everything:  # a function that nothing calls yet, such as an exercise's
        taken |= {(step.cell, name) for name in step.uses - bound[step.cell]}
    return taken


def rebound(cells):
    """The names that pass from one cell to another, and have more than one meaning."""
    everything = steps(cells)
    meanings = defaultdict(set)
    for step in everything:
        for name in step.binds:
            is_import = isinstance(step.node, IMPORTS)  # the same import gives the same thing
            meanings[name].add(ast.unparse(step.node) if is_import else step.cell)
    return sorted({n for _, n in taken_from_other_cells(everything) if len(meanings[n]) > 1})


def only_from_an_exercise(cells, exercises):
    """The names that a cell would lose if the reader replaced an exercise's cell."""
    everything = steps(cells)
    lost = set()
    for cell, name in taken_from_other_cells(everything):
        sources = {step.cell for step in everything if name in step.binds and step.cell <= cell}
        if sources and sources <= exercises - {cell}:
            lost.add(name)
    return sorted(lost)


@each_notebook
def test_a_name_that_cells_share_has_one_meaning(path):
    assert rebound(code_of(path)[0]) == []


@each_notebook
def test_no_cell_needs_what_only_an_exercises_cell_gives(path):
    assert only_from_an_exercise(*code_of(path)) == []


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["x = 1", "print(x)", "x = 2"], ["x"]),
        (["x = 1", "x = 2", "print(x)"], ["x"]),
        (["x = 1", "x += 1"], ["x"]),
        (["x = 1", "for _ in 'ab':\n x = x + 1"], ["x"]),
        (["x = 1", "print(x)", "for x in 'ab': pass"], ["x"]),
        (["x = 1", "print(x)", "with open('f') as x: pass"], ["x"]),
        (["x = 1", "print(x)\ndel x"], ["x"]),
        (["x = 1\ndef f(): return x", "x = 2", "f()"], ["x"]),
        (["x = 1\nf = lambda: x", "x = 2", "f()"], ["x"]),
        (["x = 1\ndef f(): return x\nKnobs(f)", "x = 2"], ["x"]),
        (["from a import x", "x()", "from b import x"], ["x"]),
        (["from a import x", "x()", "from a import y, x"], []),
        (["x = 1\nprint(x)", "x = 2\nprint(x)"], []),
        (["x = 1\ndef f(): return x\nf()", "x = 2"], []),
        (["for x in 'ab': print(x)", "with open('f') as x: print(x)"], []),
        (["x = 1", "print(x)", "[x for x in 'ab']\ndef f(x): return x"], []),
    ],
)
def test_the_rule_on_shared_names(cells, names):
    assert rebound(cells) == names


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["", "import hashlib", "hashlib.sha256()"], ["hashlib"]),
        (["", "import hashlib", "def f(): return hashlib"], ["hashlib"]),
        (["", "import numba", "@numba.njit\ndef f(): pass"], ["numba"]),
        (["", "import hashlib", "hashlib.sha256()", "import hashlib"], ["hashlib"]),
        (["import hashlib", "import hashlib", "hashlib.sha256()"], []),
        (["", "import hashlib\nhashlib.sha256()", "import hashlib\nhashlib.sha256()"], []),
    ],
)
def test_the_rule_on_exercises(cells, names):
    assert only_from_an_exercise(cells, exercises={1}) == names


def test_each_cell_runs_twice_and_then_again_from_the_last():
    cells = [new_code_cell("a"), new_markdown_cell("prose"), new_code_cell("b")]
    found = run_tests.repeated(new_notebook(cells=cells)).cells
    assert [cell.source.splitlines()[1] for cell in found[1:]] == list("aabbba")


def test_the_groups_share_out_every_stage():
    apart = [stage for group in run_tests.GROUPS for stage in run_tests.stages(None, [group])]
    assert apart == run_tests.stages(None) and len(apart) == 3


POOL = """
class Pool:
    def __init__(self):
        self.lent = []
    def lend(self):
        self.lent.append(1)
    def take_back(self):
        self.lent.pop()
def borrow(pool):
    assert not pool.lent
    pool.lent += [1]
    for _ in range(10_000):
        pool.lend()
        pool.take_back()
folder, careless, careful = ["file"], Pool(), Pool()
"""


def test_a_cell_that_fails_only_after_run_all_or_after_stop_fails_its_day(tmp_path):
    careless = "borrow(careless), careless.lent.clear()"
    careful = "try:\n    borrow(careful)\nfinally:\n    careful.lent = []"
    sources = POOL, "assert folder", "folder.clear()", careless, careful
    cells = [new_code_cell(source, id=f"cell-{n}") for n, source in enumerate(sources)]
    (tmp_path / "notebooks").mkdir()
    chapter = run_tests.repeated(new_notebook(cells=cells))
    nbformat.write(chapter, tmp_path / "notebooks" / DAYS[2].notebook)
    [(arguments, settings)] = run_tests.stages([2], ["chapters"], tmp_path)
    command = [sys.executable, "-m", "pytest", f"--junitxml={tmp_path}/out.xml", *arguments]
    assert subprocess.run(command, env=os.environ | settings).returncode == 1
    outcomes = run_tests.read_report(tmp_path / "out.xml")
    assert [c.source for c, each in zip(chapter.cells, outcomes, strict=True) if each.failed] == [
        f"%%again at once\n{careless}",
        f"%%again after Run All\n{careless}",
        "%%again after Run All\nassert folder",
    ]
    assert {(outcome.is_cell, outcome.day) for outcome in outcomes} == {(True, 2)}


@pytest.mark.parametrize(
    ("source", "is_stopped"),
    [
        ("pool.allocate()", True),
        ("pools['a'].allocate()", True),
        ("def f():\n    pool.allocate()\nf()", True),
        ("with LLM() as llm:\n    pass", True),
        ("def f():\n    pool.allocate()\nprint(1)", False),
        ("print(numbers, params)", False),
    ],
)
def test_the_cells_that_are_stopped(source, is_stopped):
    pool = BlockPool(1, 1)
    names = {"pool": pool, "pools": {"a": pool}, "numbers": [1], "params": SamplingParams()}
    assert bool(stopping.with_a_stop(source, names, Random(0))) == is_stopped
