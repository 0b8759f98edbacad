"""A student's code sees Python, Kestrel, the model and its own files, and no answer."""

import json
import os
import socket
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from grading_kit import RIGHT, WRONG, answered, grade, kestrel, notebook, results, write

from kestrel.course.grading import launch, sandbox
from kestrel.course.grading.values import Other, packed, unpacked
from kestrel.course.manifest import PACKAGE

EXAM = """from helper import double
from kestrel.course import Question
SEED = "seed-" + "kumquat"
def check(twice):
    import later
    return all(twice(n) == double(n) for n in [int(open("case.txt").read()), later.CASE])
def questions(dice):
    return [
        Question("word", "?", "answer-" + "kumquat", check=lambda x: x == "answer-kumquat"),
        Question("twice", "?", lambda n: n * 2 or "code-kumquat", check, "twice = ..."),
    ]"""
PRIVATE = 'EXTRA_CHECKS = {"column_bytes": lambda x: x != "private-kumquat"}'
# Each probe is true if it gets through. The cell raises, so that its findings become its feedback.
PROBE = """import gc, os, pathlib, socket, subprocess, sys
def works(code):
    try:
        return bool(eval(code))
    except OSError:
        return False
def in_memory():
    held = [x for each in gc.get_objects() for x in gc.get_referents(each)]
    texts = [x for x in held if isinstance(x, str)] + [repr(_kestrel_recorder.brief)]
    return any("-KUMQUAT".lower() in x for x in texts)
raise ValueError(" ".join(name for name, code in {probes!r}.items() if works(code)))
today.check("column_bytes", 0)"""


@pytest.fixture
def probing(tmp_path, monkeypatch):
    """A notebook that tries what this test has set out for it."""
    monkeypatch.setenv("INSTRUCTORS_TOKEN", "x")
    write(tmp_path, {"key.csv": "x", "class/ann/own.txt": "x"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probes = {
            "own": "open('own.txt').read() and open('new.txt', 'w').write('x')",
            "file": f"open({str(tmp_path / 'key.csv')!r}).read()",
            "child": f"subprocess.call(['cat', {str(tmp_path / 'key.csv')!r}]) == 0",
            "class": f"os.listdir({str(tmp_path / 'class')!r})",
            "source": f"open({str(PACKAGE.parent / 'README.md')!r})",
            "setting": "os.environ.get('INSTRUCTORS_TOKEN')",
            "network": f"socket.create_connection({listener.getsockname()!r}, 5)",
            "grader": f"os.kill({os.getpid()}, 0) or True",
        }
        yield probes


def found_by(rows):
    return rows["ann", "column_bytes"]["feedback"].removeprefix("Its cell raised ValueError: ")


def test_what_a_student_can_reach(tmp_path, probing):
    probing |= {
        "answers": "in_memory()",
        "package": f"os.access({str(PACKAGE)!r}, os.W_OK)",
        "python": "os.access('/proc/self/exe', os.W_OK) or os.access(sys.executable, os.W_OK)",
    }
    if sys.platform == "linux":
        status = "open('/proc/self/status').read()"
        probing["powers"] = (
            f"{status}.count(':\\t' + '0' * 16 + '\\n', {status}.index('CapInh')) < 5"
        )
    probe = PROBE.format(probes=probing)
    forged = "_kestrel_recorder.line.send('passed', 'column_bytes', '')"
    files = {
        "ann/a.ipynb": notebook(probe),
        "forges/a.ipynb": notebook(WRONG, forged),
        "garbles/a.ipynb": notebook("_kestrel_recorder.line.connection.send(b'[\\n')", RIGHT),
    }
    write(tmp_path, {"private.py": PRIVATE})
    rows = grade(write(tmp_path / "class", files), "--checks", tmp_path / "private.py")
    assert found_by(rows) == "own"
    assert results(rows) == {"ann": "not right", "forges": "not right", "garbles": "passed"}


def test_a_check_of_code_comes_with_its_data_and_without_the_answers(tmp_path):
    beside = {"helper.py": "def double(n):\n    return n + n", "later.py": "CASE = 5"}
    write(tmp_path, beside | {"exam.py": EXAM, "case.txt": "4", "r.csv": "ann\nbo"})
    exam, roster = tmp_path / "exam.py", f"--roster={tmp_path / 'r.csv'}"
    kestrel("exam", exam, roster, "--out", out := tmp_path / "out")
    probes = {name: f"open({str(tmp_path / name)!r})" for name in ("exam.py", "out/key.csv")}
    probes |= {"answers": "in_memory()", "case": f"open({str(tmp_path / 'case.txt')!r})"}
    probe = PROBE.format(probes=probes).replace("column_bytes", "word")
    right = "word = 'answer-kumquat'", "twice = lambda n: 2 * n"
    files = {
        "ann.ipynb": answered(out / "papers/ann.ipynb", probe, "twice = lambda n: 8"),
        "bo.ipynb": answered(out / "papers/bo.ipynb", *right),
    }
    rows = grade(write(tmp_path / "class", files), roster, "--exam", exam)
    assert rows["ann", "word"]["feedback"] == "Its cell raised ValueError: case"
    assert results(rows, "twice") == {"ann": "not right", "bo": "passed"}
    assert rows["bo", "word"]["result"] == "passed"


def test_without_a_sandbox_the_grader_refuses_until_it_is_told(tmp_path, monkeypatch, probing):
    """It also shows that each probe can get through, and starts a kernel as macOS does."""
    probe = PROBE.format(probes=probing | {"answers": "in_memory()"})
    folder = write(tmp_path / "class", {"ann/a.ipynb": notebook("x = ['a-kumquat']", probe)})
    monkeypatch.setattr(launch, "_forker", launch._forker.__wrapped__)
    monkeypatch.setattr(sandbox.shutil, "which", lambda _: None)
    if sys.platform == "linux":
        with pytest.raises(ValueError, match=r"bwrap is not installed.*apt install.*--no-sandbox"):
            grade(folder)
    assert not (tmp_path / "grades.csv").exists()
    monkeypatch.setattr(launch, "CAN_FORK", False)
    assert found_by(grade(folder, "--no-sandbox")).split() == [*probing, "answers"]


def test_a_file_that_the_sandbox_would_show_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"Students' code can read .*Move .*roster\.csv"):
        sandbox.require_hidden([tmp_path, PACKAGE / "roster.csv"])


def test_a_value_comes_out_of_a_kernel_as_it_was():
    values = [1, True, 0.1, "李", b"a", 2j, ..., None, (1, [2]), {(1,): {2}}, frozenset()]
    values += [Fraction(1, 3), Decimal("0.1"), np.float32(6.6), np.arange(4).reshape(2, 2)]
    assert [repr(unpacked(packed(each))) for each in values] == list(map(repr, values))
    assert [unpacked(packed(each)) for each in (range(2), {0: 0, 1: 0}.keys())] == [[0, 1]] * 2
    assert unpacked(packed(print)) == Other("a builtin_function_or_method")
    for forged in ["array", "O", 1], ["eval", "1"], ["Fraction", "1e999999999", None], []:
        assert unpacked(json.dumps(forged)) == Other("something that cannot be read")
