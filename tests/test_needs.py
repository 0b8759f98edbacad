"""What a statement binds, changes and uses, and which statements some code needs."""

import ast

import pytest

from kestrel.course.checking.needs import needed, statements


@pytest.mark.parametrize(
    ("source", "binds", "changes", "uses"),
    [
        ("a, [b, *c] = f(x)", "a b c", "", "f x"),
        ("n += step", "n", "", "n step"),
        ("del n", "n", "", "n"),
        ("import os.path", "os", "", ""),
        ("from a import b as c", "c", "", ""),
        ("rows.append(x)", "", "rows", "rows x"),
        ("a.b[i].c = x", "", "a", "a i x"),
        ("rows[0] += x", "", "rows", "rows x"),
        ("del a.b", "", "a", "a"),
        ("setattr(a.b, name, x)", "", "a", "setattr a name x"),
        ("y = rows[0].size", "y", "", "rows"),
        ("ys = [x + k for x in xs]", "ys", "", "k xs"),
        ("ys = [last := x for x in xs]", "ys last", "", "xs"),
        ("ys = {x: {y for y in x} for x in xs}", "ys", "", "xs"),
        ("def f(xs):\n return [x for x in xs], x", "f", "", "x"),
        ("f = lambda x: x + k", "f", "", "k"),
        ("@jit\ndef f(x, n=N):\n y = x\n return y + k", "f", "", "jit N k"),
        ("class A(B):\n size = N", "A", "", "B N"),
        ("for x in xs:\n total = x", "x total", "", "xs x"),
        ("with f() as file: pass", "file", "", "f"),
        ("try: pass\nexcept E as error: pass", "error", "", "E"),
        ("match x:\n case [first, *rest]: pass", "first rest", "", "x"),
    ],
)
def test_what_one_statement_does(source, binds, changes, uses):
    [found] = statements([source])
    expected = [set(names.split()) for names in (binds, changes, uses)]
    assert [found.binds, found.changes, found.uses] == expected


def test_an_import_of_two_names_is_two_statements_of_its_cell():
    found = [(s.cell, ast.unparse(s.node)) for s in statements(["", "from a import b, c"])]
    assert found == [(1, "from a import b"), (1, "from a import c")]


CELLS = [
    "import numpy as np, torch\nN = 4\nmodel = torch.load('big')",
    "rows = []\nrows.append(np.ones(N))\nnp.copyto(model, rows)",
    "def first():\n    return rows[0]\nprint(first())",
]


def sources(*arguments):
    return [ast.unparse(s.node).splitlines()[0] for s in needed(CELLS, *arguments)]


def test_what_is_needed_comes_in_order_and_without_the_experiments():
    wanted = ["import numpy as np", "N = 4", "rows = []", "rows.append(np.ones(N))", "def first():"]
    assert sources(["first"]) == wanted


def test_a_name_that_is_given_is_not_made_again():
    assert sources(["first"], ["rows"]) == ["def first():"]
    assert sources(["rows"], ["rows"]) == []
