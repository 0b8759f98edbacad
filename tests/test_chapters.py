"""The rules that keep thirty notebooks and the package in step. nbval runs the notebooks."""

import ast
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from kestrel.course.grading.notebook import read_cells
from kestrel.course.manifest import DAYS, modules

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:5])


def too_early(statements, day):
    """The modules of a later day that these statements import."""
    names = set()
    for node in ast.walk(ast.Module(statements, [])):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return sorted(name for name in names & modules().keys() if modules()[name].day > day)


def test_the_rule_sees_each_kind_of_import():
    source = """
import kestrel.cache.store
from kestrel.cache import tree
def f():
    from kestrel.engine.pool import BlockPool
"""
    statements = ast.parse(source).body
    assert too_early(statements, 19) == [
        "kestrel.cache.store",
        "kestrel.cache.tree",
        "kestrel.engine.pool",
    ]
    assert too_early(statements, 24) == ["kestrel.cache.store"]


def test_no_module_imports_from_a_later_day():
    found = {
        m.name: too_early(ast.parse(m.path.read_bytes()).body, m.day) for m in modules().values()
    }
    assert {name: later for name, later in found.items() if later} == {}


@each_notebook
def test_a_notebook_imports_nothing_from_a_later_day(path):
    code = [s for cell in read_cells(path) if cell.kind == "code" for s in cell.statements()]
    assert too_early(code, int(path.name[3:5])) == []


@each_notebook
def test_a_notebook_is_the_manifests_and_is_stripped(path):
    day, cells = DAYS[int(path.name[3:5])], read_cells(path)
    assert path.name == day.notebook
    assert cells[0].source.startswith(f"# {day.heading}\n")
    assert any(f"today = begin({day.number})" in cell.source for cell in cells)
    for cell, raw in zip(cells, json.loads(path.read_bytes())["cells"], strict=True):
        assert not raw.get("outputs") and raw.get("execution_count") is None
        assert bool(cell.checks) == ("exercise" in raw["metadata"].get("tags", []))


@each_notebook
def test_a_notebook_has_no_markup_that_only_the_book_can_show(path):
    prose = "\n".join(cell.source for cell in read_cells(path) if cell.kind == "markdown")
    assert re.findall(r"^(?:```\{|:::).*|\{(?:ref|doc|cite|term|numref)\}`", prose, re.M) == []


def test_no_two_exercises_share_a_name():
    names = Counter(name for path in NOTEBOOKS for cell in read_cells(path) for name in cell.checks)
    assert [name for name, count in names.items() if count > 1] == []
