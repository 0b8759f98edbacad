"""From a system's export to its import, with a roster, weights, feedback and an exam."""

import re
from pathlib import Path

import nbformat
import pytest
from grading_kit import (
    CANVAS,
    MOODLE,
    RIGHT,
    WRONG,
    answered,
    grade,
    kestrel,
    lines,
    no_kernels,  # noqa: F401
    notebook,
    results,
    table,
    write,
    zipped,
)

GUIDE = (Path(__file__).parents[1] / "book/grading.md").read_text("utf-8")


def test_from_canvas_and_back(tmp_path):
    markup = "<script>alert(1)</script>"
    export = {
        "onestudent_LATE_1_101_day02.ipynb": notebook(RIGHT),
        "onestudent_LATE_1_102_first try.ipynb": notebook(WRONG),
        "twostudent_2_103_day02.ipynb": notebook(f"raise ValueError({markup!r})\n{RIGHT}"),
        "fourstudent_4_104_day02.ipynb": notebook(f"import theirs\n{RIGHT}"),
        "=1+1_day02.ipynb": notebook(WRONG),
    }
    weights = "exercise,points\nday 2,0.5\ncolumn_bytes,2\nlines_touched,0\n"
    write(tmp_path, {"all.zip": zipped(export), "roster.csv": CANVAS, "weights.csv": weights})
    flags = [f"--{name}={tmp_path / name}.csv" for name in ("roster", "weights")]
    report = write(tmp_path / "report", {"gradebook.csv": "by hand"})
    grade(tmp_path / "all.zip", *flags, "--report", report, "--title", "Week 1", status=1)
    assert lines(report / "gradebook.csv") == [
        "student,id,email,status,late,total,out of,column_bytes,row_major_strides",
        '"One, Student",1,,marked,late,2,2.5,2,0',
        '"Two, Student",2,,marked,,0,2.5,0,0',
        '"Three, Student",3,,absent,,,2.5,0,0',
        '"Four, Student",4,,not graded,,,2.5,,0',
        "'=1+1,,,marked,,0,2.5,0,0",
    ]
    assert (report / "canvas.csv").read_text().splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (55)",
        "Points Possible,,,,,20",
        '"One, Student",1,s1,one,A,16',
        '"Two, Student",2,s2,two,A,0',
    ]
    pages = {path.stem: path.read_text() for path in report.rglob("*.html")}
    assert len(pages) == 6 and not any("<script" in page for page in pages.values())
    assert "&lt;script&gt;" in pages["Two_Student"] and "2 out of 2.5" in pages["One_Student"]
    assert "1 of 4" in pages["summary"] and "That is the bytes wanted" in pages["summary"]
    assert "The roster has nobody" in pages["summary"] and "=1+1" in pages["summary"]
    assert "=1+1" not in pages["One_Student"]  # whose first try has the same code
    assert (tmp_path / "report.1/gradebook.csv").read_text() == "by hand"


@pytest.mark.usefixtures("no_kernels")
def test_from_moodle_and_back(tmp_path):
    export = {"Student One_7_assignsubmission_file/day02.ipynb": notebook(RIGHT)}
    write(tmp_path, {"all.zip": zipped(export), "roster.csv": MOODLE})
    grade(tmp_path / "all.zip", "--roster", tmp_path / "roster.csv", "--report", tmp_path / "out")
    assert (tmp_path / "out/moodle.csv").read_text().splitlines() == [
        "Identifier,Full name,Grade,Maximum Grade,Last modified (grade)",
        "Participant 7,Student One,33.33,100,",
    ]
    found = [(row["status"], row["late"]) for row in table(tmp_path / "out/gradebook.csv")]
    assert found == [("marked", "late"), ("absent", "")]
    assert len(list((tmp_path / "out/feedback").iterdir())) == 2


def test_a_folder_of_other_files_is_not_taken_for_the_report(tmp_path):
    write(tmp_path, {"class/a.ipynb": notebook(RIGHT)})
    with pytest.raises(ValueError, match="holds other files"):
        grade(tmp_path / "class", "--report", tmp_path / "class")


def example(with_text):
    [found] = [x for x in re.findall(r"```python\n(.*?)```", GUIDE, re.S) if with_text in x]
    return found


def test_the_guides_private_check_keeps_the_public_one(tmp_path):
    cheap = "def fingerprints(tokens, block_size, _):\n    return range(len(tokens) // block_size)"
    write(
        tmp_path, {"private.py": example("EXTRA_CHECKS"), "class/a.ipynb": notebook(cheap, day=24)}
    )
    rows = grade(tmp_path / "class", "--checks", tmp_path / "private.py")
    assert results(rows, "fingerprints") == {"a": "not right"}


def test_the_guides_exam_is_drawn_for_each_student_and_marked(tmp_path):
    write(tmp_path, {"midterm.py": example("SEED"), "roster.csv": "name\nA\nB\nC\nD"})
    questions, roster, out = (
        tmp_path / "midterm.py",
        f"--roster={tmp_path}/roster.csv",
        tmp_path / "x",
    )
    for _ in range(2):
        kestrel("exam", questions, roster, "--out", out)
    key = table(out / "key.csv")
    assert key == table(tmp_path / "x.1/key.csv")
    sums = {row["student"]: row["answer"] for row in key if row["question"] == "bytes_fetched"}
    assert len(set(sums.values())) == 4
    papers = {name: out / f"papers/{name}.ipynb" for name in sums}
    nbformat.validate(nbformat.read(papers["A"], as_version=4))
    assert sums["A"] not in papers["A"].read_text()
    code = "def line_of(address):\n    return address >> 6"
    files = {
        "A.ipynb": answered(papers["A"], f"bytes_fetched = {sums['A']}", code),
        "B.ipynb": answered(papers["B"], f"bytes_fetched = {sums['A']}"),
        "C.ipynb": answered(papers["A"], f"bytes_fetched = {sums['A']}"),
    }
    folder, flags = write(tmp_path / "class", files), [roster, "--exam", questions]
    rows = grade(folder, *flags, "--report", tmp_path / "report", status=1)
    assert list(results(rows, "bytes_fetched").values()) == ["passed", "not right", "not graded"]
    assert list(results(rows, "line_of").values()) == ["passed", "not yet", "not graded"]
    assert [row["total"] for row in table(tmp_path / "report/gradebook.csv")] == ["2", "0", "", ""]
    assert set(results(grade(folder, status=1), "").values()) == {"not graded"}
    questions.write_text(example("SEED").replace("SEED = ", "SEED = 1 + "))
    assert "are not those" in grade(folder, *flags, status=1)["A", "line_of"]["feedback"]


@pytest.mark.parametrize(
    ("questions", "cause"),
    [
        ("[Question('a b', '', 1)]", "must be a Python name"),
        ("[Question('column_bytes', '', 1)]", "Another question or exercise"),
        ("[Question('f', '', abs)]", "needs a check and a starter"),
        ("[Question('n', '', 1, check=lambda n: n == 2)]", "Your own answer to n"),
        ("[Question('n', str(random.random()), 1)]", "Use only `dice`"),
        ("[Question('n', '', random.random())]", "Use only `dice`"),
        ("1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_a_bad_exam_writes_nothing(tmp_path, questions, cause):
    source = "import random\nfrom kestrel.course import Question\nSEED = 1\n"
    write(tmp_path, {"e.py": f"{source}questions = lambda dice: {questions}", "r.csv": "name\nA"})
    with pytest.raises(ValueError, match=cause):
        kestrel("exam", tmp_path / "e.py", f"--roster={tmp_path}/r.csv", f"--out={tmp_path}/out")
    assert not (tmp_path / "out").exists()
