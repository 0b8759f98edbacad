"""A number in an import file is right, or the command says why it wrote none."""

import io
import json
import stat
import subprocess
from decimal import Decimal
from fractions import Fraction
from zipfile import ZipFile

import nbformat
import pytest
from grading_kit import (
    CANVAS,
    RIGHT,
    WRONG,
    answered,
    kestrel,
    lines,
    no_kernels,  # noqa: F401
    notebook,
    table,
    totals,
    write,
    zipped,
)

from kestrel.course.checking.exercise import Wrong, number
from kestrel.course.grading.exam import digest, read_exam
from kestrel.course.manifest import CHAPTERS, DAYS, PACKAGE

pytestmark = pytest.mark.usefixtures("no_kernels")

POOL = """from kestrel.course import Question
SEED = 1
def questions(dice):
    pool = [Question(f"q{n}", "?", dice.randrange(100, 900) / 100 * 7) for n in range(4)]
    return dice.sample(pool, 2)"""
ONLY_THE_NUMBER = "exercise,points\nday 2,0\ncolumn_bytes,10"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def week(tmp_path):
    """Mark `files` into out/, with a file for each of `options`. Return what was said."""

    def run(files, *flags, status=0, **options):
        write(tmp_path, {"all.zip": zipped(files), **options})
        named = [f"--{name}={name}" for name in options]
        return kestrel("grade", "all.zip", "--report=out", *named, *flags, status=status)

    return run


def worksheet(*statuses, comment=""):
    header = (
        "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (grade),Feedback comments"
    )
    rows = [f"Participant {n},S {n},{x},,100.000,-,{comment}" for n, x in enumerate(statuses, 1)]
    return "\n".join([header, *rows])


def from_moodle(*answers):
    return {
        f"S {n}_{n}_assignsubmission_file/a.ipynb": notebook(x) for n, x in enumerate(answers, 1)
    }


def unzipped(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_each_student_is_marked_on_the_questions_that_they_drew(tmp_path, week):
    roster = "Student,ID,Section,Exam (7)\nPoints Possible,,,30\n"
    roster += "".join(f"S{n},{n},A,\n" for n in range(1, 9))
    write(tmp_path, {"exam.py": POOL, "roster": roster})
    kestrel("exam", "exam.py", "--roster=roster")
    key, files = table(tmp_path / "exam/key.csv"), {}
    for n in range(1, 9):
        answers = [f"{x['question']} = {x['answer']}" for x in key if x["id"] == str(n)]
        files[f"s{n}_{n}_10{n}_a.ipynb"] = answered(tmp_path / f"exam/papers/S{n}.ipynb", *answers)
    week(files, "--exam=exam.py", "--title=Exam", roster=roster, weights="q0,3")
    assert lines(tmp_path / "out/canvas.csv")[2:] == [f"S{n},{n},A,30" for n in range(1, 9)]
    assert {row["out of"] for row in table(tmp_path / "out/gradebook.csv")} == {"2", "4"}
    for n in range(1, 9):
        page = (tmp_path / f"out/feedback/S{n}.html").read_text()
        shown = {f"q{k}" for k in range(4) if f"<code>q{k}</code>" in page}
        assert shown == {row["question"] for row in key if row["id"] == str(n)}


@pytest.mark.parametrize(
    ("right", "within", "passing", "failing"),
    [
        (1 + 7 / 100 * 80, 0, [6.6, Fraction(33, 5), Decimal("6.6")], [6.6001, 7]),
        (0, 0, [0.1 + 0.2 - 0.3], [1e-6]),
        (2**64, 0, [2**64, 2.0**64], [2**64 - 1]),
        (3, 0.1, [3.3, 2.7], [3.31]),
    ],
)
def test_the_rounding_of_floats_costs_nothing(right, within, passing, failing):
    check = number(right, {}, "", within)
    assert [check(each)[:5] for each in passing] == ["It is"] * len(passing)
    for each in failing:
        with pytest.raises(Wrong, match="It is not"):
            check(each)


def test_moodles_ids_are_not_those_of_another_list(tmp_path, week):
    files = {
        "Ann Lee_2_assignsubmission_file/a.ipynb": notebook(RIGHT),
        "Bo Chan_1_assignsubmission_file/a.ipynb": notebook(WRONG),
        "Cy Diaz_8_assignsubmission_file/a.ipynb": notebook(RIGHT),
        "Cy Diaz_9_assignsubmission_file/a.ipynb": notebook(WRONG),
    }
    said = week(files, roster="id,name\n1,Ann Lee\n2,Bo Chan\n3,Cy Diaz")
    found = [(row["id"], row["total"]) for row in table(tmp_path / "out/gradebook.csv")]
    assert found == [("1", "1"), ("2", "0"), ("3", ""), ("8", "1"), ("9", "0")]
    assert "Cy Diaz (9) is not on the roster" in said
    sent = unzipped(tmp_path / "out/moodle-feedback.zip")
    assert b"1 out of 3" in sent["Ann Lee_2_assignsubmission_file_feedback.html"]


def test_a_stray_day_changes_nobodys_total(tmp_path, week):
    files = {f"{name}/day02.ipynb": notebook(RIGHT) for name in ("a", "b", "c")}
    files |= {"c/day03.ipynb": notebook("amat_nanoseconds = 3.9", day=3)}
    said = week(files | {"d/day04.ipynb": notebook(day=4)})
    rows = table(tmp_path / "out/gradebook.csv")
    assert [(x["total"], x["out of"]) for x in rows] == [*[("1", "3")] * 3, ("", "3")]
    assert "The totals are for day 2." in said and "day 3, which does not count" in said
    assert "No total for d. The work is of another day." in said
    with pytest.raises(ValueError, match=r"Only some students handed in day 3\. .*--days"):
        week(files | {"d/day03.ipynb": notebook(day=3)})


def test_a_file_that_cannot_be_read_is_no_zero(tmp_path, week):
    files = {f"{name}/day02.ipynb": notebook(RIGHT) for name in "abcde"}
    files |= {"b/day03.ipynb": "{", "c/second.ipynb": "{", "d/day02_old.ipynb": "{"}
    said = week(files | {"e/more.zip": "damaged"}, "--days=2,3")
    assert totals(tmp_path / "out") == {"a": "1", "b": "", "c": "", "d": "1", "e": ""}
    assert "No total for b. Some of the work could not be read." in said


def test_an_exercise_that_an_edition_lacks_is_no_zero(tmp_path, week):
    cells = json.loads((CHAPTERS / DAYS[2].notebook).read_bytes())["cells"]
    [place] = [n for n, x in enumerate(cells) if 'check("lines_touched"' in "".join(x["source"])]
    cells.append({"cell_type": "code", "source": RIGHT})
    earlier = json.dumps({"cells": cells[: place - 1] + cells[place + 1 :]})
    deleted = json.dumps({"cells": cells[:place] + cells[place + 1 :]})
    said = week({"a.ipynb": earlier, "b.ipynb": earlier})
    assert "Left out, since no notebook has them: lines_touched." in said
    rows = table(tmp_path / "out/gradebook.csv")
    assert [(row["total"], row["out of"]) for row in rows] == [("1", "2")] * 2
    mixed = {"a.ipynb": earlier, "b.ipynb": deleted}
    assert "may be of an earlier edition" in week(mixed, status=1)
    assert totals(tmp_path / "out") == {"a": "", "b": "1"}
    week(mixed, weights="lines_touched,0")
    assert totals(tmp_path / "out") == {"a": "1", "b": "1"}


def test_what_students_were_told_to_skip_costs_no_points(tmp_path, week):
    cells = json.loads((CHAPTERS / DAYS[2].notebook).read_bytes())["cells"]
    [place] = [n for n, x in enumerate(cells) if 'check("lines_touched"' in "".join(x["source"])]
    cells.append({"cell_type": "code", "source": RIGHT})
    start, end = ({"cell_type": "markdown", "source": f"## {x}"} for x in ("Going further: x", "y"))
    plain = json.dumps({"cells": cells})
    told = json.dumps({"cells": [*cells[:place], start, cells[place], end, *cells[place + 1 :]]})

    def out_of(copies, *flags, **options):
        said = week({f"s{n}.ipynb": copy for n, copy in enumerate(copies)}, *flags, **options)
        [points] = {row["out of"] for row in table(tmp_path / "out/gradebook.csv")}
        return points, "worth no points: lines_touched." in said

    assert out_of([told, told]) == out_of([told, plain]) == ("2", True)
    assert out_of([told, plain, plain]) == ("3", False), "One edited copy decides nothing."
    assert out_of([told], "--further") == ("3", False)
    assert out_of([told], weights="day 2,2") == ("4", True)
    assert out_of([told], weights="lines_touched,5") == ("7", False)


def test_answers_with_no_text_follow_the_chapter_that_was_given_out(tmp_path, week):
    week({"a.ipynb": notebook("first_preemption = 30", day=22)})
    [row] = table(tmp_path / "out/gradebook.csv")
    assert list(row)[7:] == ["who_fits", "grow_table", "plan_step", "first_preemption"]
    assert (row["total"], row["out of"]) == ("1", "4")


def test_two_students_of_one_name_are_told_apart(tmp_path, week):
    roster = "学号,姓名\n2,李娜\n1,李娜\n3,王小明".encode("gbk")
    write(tmp_path, {"exam.py": POOL, "roster": roster})
    kestrel("exam", "exam.py", "--roster=roster")
    key = table(tmp_path / "exam/key.csv")
    named = {(row["paper"], row["id"]) for row in key}
    assert named == {("李娜_1.ipynb", "1"), ("李娜_2.ipynb", "2"), ("王小明.ipynb", "3")}
    papers = {n: tmp_path / f"exam/papers/李娜_{n}.ipynb" for n in (1, 2)}
    assert "# For 李娜 (1)." in nbformat.read(papers[1], 4).cells[0].source
    right = [f"{row['question']} = {row['answer']}" for row in key if row["id"] == "1"]
    files = {papers[1].name: answered(papers[1], *right), papers[2].name: answered(papers[2])}
    week(files, "--exam=exam.py", roster=roster)
    for id, total in (1, 2), (2, 0):
        page = (tmp_path / f"out/feedback/李娜_{id}.html").read_text("utf-8")
        assert f"李娜 ({id})</h1>" in page and f"{total} out of 2" in page
    for name in "out/gradebook.csv", "grades.csv", "exam/key.csv":
        assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbfstudent,")


def test_a_paper_that_the_release_drew_is_still_its_students(tmp_path, week):
    """The release read this roster's student as "Ann", with no email."""
    exam = read_exam(write(tmp_path, {"exam.py": POOL}) / "exam.py")
    paper = digest(["Ann", ""])
    answers = [f"{x.name} = {x.answer}" for x in exam.draw(paper)]
    files = {"Ann Lee.ipynb": notebook(exam.stamp(paper).line(), *answers, day=None)}
    week(files, "--exam=exam.py", roster="Surname,Name,E-mail\nLee,Ann,ann@example.org")
    assert totals(tmp_path / "out") == {"Ann Lee": "2"}


@pytest.mark.parametrize(
    ("rule", "grades"),
    [
        ([], "100 100 100 0"),
        (["--late=10%"], "100 90 90 0"),
        (["--late=10% per day"], "100 90 80 0"),
        (["--late=0,5/hour"], "100 90 0 0"),
    ],
)
def test_late_work_in_moodle(tmp_path, week, rule, grades):
    roster = worksheet(
        "Submitted for grading - Graded",
        "Submitted for grading - 2 hours late - Graded",
        "Submitted for grading - 1 day 3 hours late - Submission changes not allowed",
        "Submitted for grading - 5 mins 2 secs late",
    )
    week(from_moodle(RIGHT, RIGHT, RIGHT, WRONG), *rule, roster=roster, weights=ONLY_THE_NUMBER)
    assert [row["Grade"] for row in table(tmp_path / "out/moodle.csv")] == grades.split()
    assert [row["late"] for row in table(tmp_path / "out/gradebook.csv")] == ["", *["late"] * 3]


def test_canvas_does_not_say_how_late(tmp_path, week):
    files = {f"x_{'LATE_' * (n > 1)}{n}_10{n}_a.ipynb": notebook(RIGHT) for n in range(1, 5)}
    options = {"roster": CANVAS, "weights": ONLY_THE_NUMBER}
    options["adjust"] = "student,days late\n2,1.5\nthree,0"
    said = week(files, "--title=Week 1", "--late=10%/day", status=1, **options)
    assert [row[-2:] for row in lines(tmp_path / "out/canvas.csv")[2:]] == ["20", "16", "20"]
    assert "No total for Four, Student (4). The work is late, and it is not known by" in said


def test_from_blackboard_and_back(tmp_path, week):
    column = "Week 4 [Total Pts: 20 Score] |9"
    roster = f"Last Name\tFirst Name\tUsername\t{column}\tFeedback to Learner\n"
    roster += "Lee\tAnn\talee\t\t\nChan\tBo\tbchan\t\t\n"
    files = {
        "Week 4_alee_attempt_2025-03-03-09-15-00_day02.ipynb": notebook(RIGHT),
        "Week 4_bchan_attempt_2025-03-03-08-59-00_day02.ipynb": notebook(RIGHT),
    }
    options = {"roster": roster.encode("utf-16"), "weights": ONLY_THE_NUMBER}
    with pytest.raises(ValueError, match=r"cannot tell whether Ann Lee .*--due"):
        week(files, "--title=Week 4", "--late=1/hour", **options)
    week(files, "--title=Week 4", "--late=1/hour", "--due=2025-03-03 09:00", **options)
    assert lines(tmp_path / "out/blackboard.csv") == [
        f"Username,{column},Feedback to Learner,Feedback Format",
        "alee,18,<p>Marked by Kestrel: 9 out of 10.</p><p>Late penalty: 1.</p>,HTML",
        "bchan,20,<p>Marked by Kestrel: 10 out of 10.</p>,HTML",
    ]


def test_marks_by_hand_outlast_each_marking(tmp_path, week):
    adjust = """Student;Exercise;Points;Comment
S 1;Column_Bytes;0,5;Right idea, <b>wrong</b> unit.
1;;;See me.
3;total;3;On paper.
"""
    roster = worksheet("", "", "", comment="<p>Mine.</p><p>Marked by Kestrel: 0 out of 3.</p>")
    for _ in range(2):
        week(from_moodle(WRONG, RIGHT), roster=roster, adjust=adjust)
        rows = table(tmp_path / "out/moodle.csv")
        assert [row["Grade"] for row in rows] == ["16.67", "33.33", "100"]
    said = "Right idea, &lt;b&gt;wrong&lt;/b&gt; unit."
    comment = rows[0]["Feedback comments"]
    assert comment.startswith("<p>Mine.</p><p>Marked by Kestrel: 0.5 out of 3.</p><p>See me.</p>")
    assert f"<p>column_bytes, 0.5 of 1. {said}</p>" in comment
    page = (tmp_path / "out/feedback/S_1.html").read_text()
    assert said in page and "marked by your instructor, 0.5 of 1" in page


@pytest.mark.parametrize(
    ("adjust", "cause"),
    [
        ("student,points\nnobody,1", "no such student"),
        ("student,points\nA,1", r"could be A \(1\) or A \(2\)"),
        ("name,id,points\nA,3,1", "no such student"),
        ("student,exercise,points\n1,thrash,1", "not one of their exercises"),
        ("student,points\n1,4", "from 0 to 3"),
        ("student,points\n1,1\n1,2", "second mark"),
        ("student,pionts\n1,1", "'pionts' is not known"),
    ],
)
def test_a_bad_adjustment_is_refused_before_any_marking(tmp_path, week, adjust, cause):
    with pytest.raises(ValueError, match=cause):
        week({"1.ipynb": notebook(RIGHT)}, roster="id,name\n1,A\n2,A\n3,B", adjust=adjust)
    assert not (tmp_path / "grades.csv").exists()


def test_canvas_gets_feedback_in_the_form_and_name_of_what_was_handed_in(tmp_path, week):
    files = {
        "one_1_101_a.pdf": "",
        "one_1_102_a.ipynb": notebook(RIGHT),
        "two_2_103_b.zip": zipped({"a.ipynb": notebook(RIGHT)}),
        "three_LATE_3_104_c.py": "column_bytes = 1",
    }
    reordered = "Week 1 (55),Section,SIS Login ID,Student,ID\n20,,,Points Possible,\n,A,o,One,1"
    week(files, "--title=Week 1", roster=reordered)
    assert lines(tmp_path / "out/canvas.csv")[::2] == [
        "Student,ID,SIS Login ID,Section,Week 1 (55)",
        "One,1,o,A,6.67",
    ]
    sent = unzipped(tmp_path / "out/canvas-feedback.zip")
    assert sorted(sent) == sorted([*files][1:])
    nbformat.validate(one := nbformat.reads(sent["one_1_102_a.ipynb"].decode(), 4))
    assert "One (1)\n\n1 out of 3." in one.cells[0].source
    assert b"1 out of 3." in unzipped(io.BytesIO(sent["two_2_103_b.zip"]))["feedback.html"]
    assert b"\n# 0 out of 3. It was handed in late.\n" in sent["three_LATE_3_104_c.py"]


def test_papers_go_out_in_one_upload(tmp_path):
    earlier = zipped({"one_1_101_a.ipynb": "", "two_2_102_a.pdf": ""})
    write(tmp_path, {"e.py": POOL, "m": worksheet(""), "c": CANVAS, "earlier.zip": earlier})
    kestrel("exam", "e.py", "--roster=m")
    assert unzipped(tmp_path / "exam/moodle-papers.zip") == {
        "S 1_1_assignsubmission_file_paper.ipynb": (tmp_path / "exam/papers/S_1.ipynb").read_bytes()
    }
    said = kestrel("exam", "e.py", "--roster=c", "--reply-to=earlier.zip")
    paper = (tmp_path / "exam/papers/One_Student.ipynb").read_bytes()
    assert unzipped(tmp_path / "exam/canvas-papers.zip") == {"one_1_101_a.ipynb": paper}
    assert said.count("Send their paper by hand") == 3


def test_only_the_owner_can_read_marks_and_git_passes_them_over(tmp_path, week):
    write(tmp_path, {"e.py": POOL, "r": "Ann"})
    kestrel("exam", "e.py", "--roster=r", "--out=any name")
    week(from_moodle(RIGHT))
    paths = [tmp_path / "grades.csv"]
    paths += [
        x for name in ("out", "any name") for x in (tmp_path / name, *tmp_path.glob(f"{name}/**/*"))
    ]
    assert len(paths) == 13
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}
    usual = "submissions.zip", "roster.csv", "adjust.csv", "private.py", "midterm.py"
    write(tmp_path, dict.fromkeys(usual, ""))
    write(tmp_path, {".gitignore": (PACKAGE.parent / ".gitignore").read_text()})
    subprocess.run(["git", "init", "-q"], check=True)
    seen = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert seen.split() == [".gitignore", "all.zip", "e.py", "r"]
