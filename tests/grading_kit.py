"""Hand-ins for the tests of grading, and the command that marks them."""

import contextlib
import csv
import io
import json
import zipfile

import pytest
from typer.testing import CliRunner

from kestrel.cli import app
from kestrel.course.grading import classwork, launch
from kestrel.course.grading.marking import Marking
from kestrel.course.grading.values import packed

RIGHT = "column_bytes = 64000\ntoday.check('column_bytes', column_bytes)"
WRONG = RIGHT.replace("64000", "4000")
CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (55),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,20.00,(read only)
"One, Student",1,s1,one,A,,
"Two, Student",2,s2,two,A,,
"Three, Student",3,s3,three,A,,
"Four, Student",4,s4,four,B,,
"""
MOODLE = """\ufeffIdentifier,"Full name","Email address",Status,Grade,\
"Maximum Grade","Last modified (grade)"
"Participant 7","Student One",one@example.org,"Submitted for grading - 2 hours late",,"100,00",-
"Participant 8","Student One",other@example.org,"No submission",,"100,00",-
"""
NOT_YET = "not yet", "Fill it in."


def opening(day):
    return f"from kestrel.course import begin\ntoday = begin({day})"


def notebook(*sources, day=2):
    sources = [opening(day), *sources] if day else sources
    return json.dumps({"cells": [{"cell_type": "code", "source": each} for each in sources]})


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def kestrel(*arguments, status=0):
    ran = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert ran.exit_code == status, ran.output
    return ran.output


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def grade(path, *flags, status=0):
    """The sheet's rows, by student and exercise. The sheet is written beside `path`."""
    kestrel("grade", path, "--out", out := path.parent / "grades.csv", *flags, status=status)
    return {(row["student"], row["exercise"]): row for row in table(out)}


def results(rows, exercise="column_bytes"):
    return {student: row["result"] for (student, name), row in rows.items() if name == exercise}


def totals(report):
    return {row["student"]: row["total"] for row in table(report / "gradebook.csv")}


def lines(path):
    return path.read_text("utf-8-sig").splitlines()


def answered(paper, *answers):
    cells = json.loads(paper.read_bytes())["cells"]
    return json.dumps({"cells": cells + [{"cell_type": "code", "source": x} for x in answers]})


@pytest.fixture
def no_kernels(monkeypatch):
    """For tests of what comes before and after a kernel. Values are judged, and code is left."""

    def run(marking, files):
        names = {}
        for step in marking.plan:
            if step.is_students and "begin(" not in step.cell.source:
                with contextlib.suppress(NameError, SyntaxError):  # `today`, and magics
                    exec(step.cell.source, names)
        for name in marking.asked:
            is_value = name in marking.brief.values
            marking.verdicts[name] = ("value", packed(names.get(name))) if is_value else NOT_YET

    monkeypatch.setattr(Marking, "run", run)
    monkeypatch.setattr(classwork, "rehearse", lambda *_: {})
    monkeypatch.setattr(launch, "prepare", lambda _: None)
