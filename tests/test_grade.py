import csv
import json
import shutil
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from kestrel.cli import app
from kestrel.course.grading.submissions import read_submission

CHAPTER = Path(__file__).parents[1] / "notebooks/day24_prefix_fingerprints.ipynb"
COLLIDE = """
def collide(block):
    *start, a, b = block
    return [*start, a + 1, b - STEP] if b >= STEP else [*start, a - 1, b + STEP]
"""
RIGHT = [
    "STEP = 31\nraise SystemError('an experiment, which grading must not run')",
    "%time x = 1\ntokens_computed = 102\ntoday.check('tokens_computed', tokens_computed)",
    "%%time" + COLLIDE + "today.check('collide', collide)",
]


def submit(path, *sources):
    cells = [{"cell_type": "code", "source": source} for source in ("today = begin(24)", *sources)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": cells}))


def first(code):
    """A notebook that is right, after a first exercise whose cell runs this code."""
    return [f"{code}\ntoday.check('fingerprints', fingerprints)", *RIGHT]


def grade(folder, *flags):
    out = folder / "grades.csv"
    arguments = ["grade", str(folder), "--out", str(out), *map(str, flags)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    with out.open(newline="", encoding="utf-8") as file:
        return {(row["student"], row["exercise"]): row for row in csv.DictReader(file)}


def results(rows, student):
    """Of the three exercises that these notebooks try. A notebook of no known day has one row."""
    tried = "fingerprints", "tokens_computed", "collide", ""
    return [row["result"] for (name, key), row in rows.items() if name == student and key in tried]


def test_a_class(tmp_path):
    submit(tmp_path / "right/work.ipynb", *RIGHT)
    submit(tmp_path / "right/.ipynb_checkpoints/work.ipynb")
    submit(tmp_path / "crashes_day24.IPYNB", *first("import os; os.abort()"))
    submit(tmp_path / "exits.ipynb", *first("raise SystemExit(3)"))
    submit(tmp_path / "imports.ipynb", *first("from kestrel.cache.fingerprint import fingerprints"))
    submit(tmp_path / "=1+1.ipynb", "tokens_computed = 86", "def collide(:")
    shutil.copy(CHAPTER, tmp_path / f"blank_{CHAPTER.name}")
    (tmp_path / "torn_day24.ipynb").write_text(CHAPTER.read_text()[:999])
    (tmp_path / "photo.ipynb").write_bytes(b"\xff\xd8\xff")
    rows = grade(tmp_path)
    assert {student: results(rows, student) for student, _ in rows} == {
        "right": ["not yet", "passed", "passed"],
        "crashes": ["crashed", "passed", "passed"],
        "exits": ["not right", "passed", "passed"],
        "imports": ["not right", "passed", "passed"],
        "'=1+1": ["not yet", "not right", "not yet"],
        "blank": ["not yet"] * 3,
        "torn": ["unreadable"] * 3,
        "photo": ["unreadable"],
    }
    assert sum(int(row["mark"]) for row in rows.values()) == 8
    assert "its last token must run" in rows["'=1+1", "tokens_computed"]["feedback"]
    assert "Kestrel's own" in rows["imports", "fingerprints"]["feedback"]


def test_a_loop_costs_one_mark_and_leaves_no_process(tmp_path):
    code = f"""
import pathlib, subprocess
pathlib.Path({str(tmp_path / "pid")!r}).write_text(str(subprocess.Popen(["sleep", "99"]).pid))
while True: pass"""
    submit(tmp_path / "loops.ipynb", *first(code))
    assert results(grade(tmp_path, "--timeout", 10), "loops") == ["timed out", "passed", "passed"]
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_too_much_memory_costs_one_mark(tmp_path):
    submit(tmp_path / "eats.ipynb", *first("import time; x = 'x'.ljust(2**30); time.sleep(60)"))
    rows = grade(tmp_path, "--memory-gib", 0.8)
    assert results(rows, "eats") == ["crashed", "passed", "passed"]
    assert "0.8 GiB" in rows["eats", "fingerprints"]["feedback"]


def test_private_checks_replace_ours_and_an_earlier_sheet_is_kept(tmp_path):
    submit(tmp_path / "a.ipynb", *RIGHT)
    (tmp_path / "grades.csv").write_text("marks given by hand")
    (private := tmp_path / "private.py").write_text("""
def check(collide):
    assert collide([7, 7, 7])[0] != 7, "Change the first token."
CHECKS = {"collide": check}""")
    rows = grade(tmp_path, "--checks", private)
    assert results(rows, "a") == ["not yet", "passed", "not right"]
    assert rows["a", "collide"]["feedback"] == "Change the first token."
    assert (tmp_path / "grades.1.csv").read_text() == "marks given by hand"


@pytest.mark.parametrize(
    ("checks", "cause"),
    [("CHECKS = {'colide': print}", "'colide'"), ("x = 1", "must define"), ("1 +", "did not run")],
)
def test_a_bad_file_of_checks_is_refused_before_any_marking(tmp_path, checks, cause):
    submit(tmp_path / "a.ipynb")
    (tmp_path / "private.py").write_text(checks)
    with pytest.raises(ValueError, match=cause):
        grade(tmp_path, "--checks", tmp_path / "private.py")
    assert not (tmp_path / "grades.csv").exists()


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"no \.ipynb files"):
        grade(tmp_path)


def test_a_notebook_saved_on_windows_reads_the_same(tmp_path):
    (path := tmp_path / "a.ipynb").write_bytes(CHAPTER.read_bytes())
    clean = read_submission(tmp_path, path)
    path.write_bytes(b"\xef\xbb\xbf" + CHAPTER.read_bytes().replace(b"\n", b"\r\n"))
    assert read_submission(tmp_path, path) == clean and clean.day == 24
