"""The Python side of a page's Check button. tests/site runs the same code in a browser."""

import json

import pytest

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.checking.starters import starter_of
from kestrel.course.page import cells
from kestrel.course.page.cells import Session
from kestrel.course.page.checker import MOST_PRINTED, check
from kestrel.course.page.stand_ins import numba as plain_numba

RIGHT = standalone(exercises_of(24)["collide"].solution, "collide")
SAVED, NOTE = "day24_collide.py", "outdated/day24_collide.json"
CHECKED = "checked/day24_collide.json"


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path / "mine"))


def ask(code, above=(), files=None, results=None):
    printed = []
    request = {"day": 24, "name": "collide", "code": code, "above": above, "files": files or {}}
    reply = json.loads(check(json.dumps(request | {"results": results}), printed.append))
    assert all(printed)
    return reply | reply["verdict"] | {"printed": "".join(printed)}


def test_the_folder_is_the_one_that_came_with_the_request():
    passed = ask(RIGHT, files={"day03_other.py": "é"})
    assert json.loads(passed["files"].pop(CHECKED))["files"] == {SAVED: RIGHT}
    assert (passed["counts"], passed["files"]) == (True, {"day03_other.py": "é", SAVED: RIGHT})
    assert ask("collide = 1")["files"] == {}


@pytest.mark.parametrize("failure", ["def collide(block):\n    return block", "def collide("])
def test_a_failure_is_noted_beside_the_saved_answer_until_the_next_pass(failure):
    failed = ask(failure, files={SAVED: RIGHT})
    assert "still holds your older answer" in failed["note"]
    assert json.loads(failed["files"][NOTE])["format"] == 1
    assert ask(RIGHT, files=failed["files"])["files"].keys() == {SAVED, CHECKED}


@pytest.mark.parametrize(
    ("text", "why"),
    [(RIGHT, ""), ("def collide(", "was never closed"), ("collide = len", "gave 2")],
)
def test_a_saved_file_is_checked_as_it_is(text, why):
    request = {"day": 24, "name": "collide", "files": {SAVED: text}}
    files = json.loads(check(json.dumps(request), print))["files"]
    note = json.loads(files[CHECKED])
    assert (files[SAVED], note["passed"]) == (text, not why) and why in note["why"]


def test_an_answer_that_is_right_but_cannot_be_saved_does_not_count():
    reply = ask(RIGHT.replace("return", "return keep and"), above=["keep = bytearray(1)"])
    assert (reply["state"], reply["counts"], reply["files"]) == ("passed", False, {})


def test_a_result_from_above_is_the_books_own_and_a_last_expression_is_shown():
    above = ["times = [1 / 0]", "first = times[0]"]
    reply = ask(
        "print('', end='')\nfirst * 2",
        above,
        results={"times": "builtins:[2.5]", "other": "builtins:1"},
    )
    assert reply["printed"] == "Taken from the book's own run of the cells above: times.\n5.0\n"


def test_an_experiment_above_that_is_too_slow_is_not_the_readers_fault(monkeypatch):
    monkeypatch.setattr(cells, "MOST_SECONDS_ABOVE", 0.01)
    above = ["def walk():\n    for _ in range(10**7):\n        pass", "found = walk()"]
    message = ask("print(found)", above)["message"]
    assert "makes `found` failed here: TimeoutError: it is too slow for a browser" in message


def test_an_error_names_the_readers_deepest_line():
    message = ask("import json\ndef f():\n    json.loads('')\nf()")["message"]
    assert message.startswith("Line 3 raised JSONDecodeError") and message.endswith("loads('')")


def test_only_the_readers_own_printing_is_shown_up_to_a_limit():
    assert ask("print(x)", above=["x = print('above') or 7"])["printed"] == "7\n"
    flood = ask(f"print('a' * {MOST_PRINTED}, end='')\nprint('b')\nprint('c')")["printed"]
    assert flood == "a" * MOST_PRINTED + "\n[The rest is not shown.]"


def test_a_missing_name_is_traced_to_the_first_failure_above():
    message = ask("print(size)", above=["import absent", "size = absent.size"])["message"]
    assert "makes `size` failed here: ModuleNotFoundError: No module named 'absent'" in message


def test_only_what_an_answer_needs_is_run():
    above = ["rows = []\nslow = 1", "def half written(", "rows.append(3)", "own = 1"]
    (session := Session()).run("own = 2\ntotal = sum(rows) + own", above)
    assert session.names["total"] == 5 and "slow" not in session.names


@pytest.mark.parametrize("arguments", [None, (), ("f8(f8)",)])
def test_each_way_to_write_njit_leaves_plain_python(arguments):
    njit = plain_numba.njit if arguments is None else plain_numba.njit(*arguments, fastmath=True)
    double = njit(lambda x: 2 * x)
    assert (double(2), double.py_func(3)) == (4, 6)


def test_a_cells_comment_and_docstrings_become_its_statement():
    cell = '''# Is a < b?
# Say `so`.
class Pool:
    """One.

    Two."""

    def take(self):  # noqa: B027
        """Give a block."""


today.check("Pool", Pool)'''
    starter = starter_of(cell)
    code = '<code class="literal">{}</code>'.format
    words = f"Is a &lt; b? Say {code('so')}.", "One.", "Two.", f"{code('take')}: Give a block."
    assert starter.statement == "".join(f"<p>{each}</p>" for each in words)
    assert starter.code == "class Pool:\n    def take(self):\n        pass"
    with pytest.raises(ValueError, match="must end with today"):
        starter_of(f"{cell}\nprint(1)")
