"""Whose each file is, what is marked, and what is listed as not marked."""

import json
from pathlib import Path

import pytest
from grading_kit import (
    RIGHT,
    WRONG,
    grade,
    kestrel,
    no_kernels,  # noqa: F401
    notebook,
    opening,
    results,
    table,
    write,
    zipped,
)

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.grading import archive
from kestrel.course.grading.archive import File, Unpacker
from kestrel.course.grading.notebook import day_of_exercise, days_begun, read_cells
from kestrel.course.grading.owners import owners_of
from kestrel.course.grading.submissions import HandIn
from kestrel.course.manifest import CHAPTERS


def owners(*names, root="submissions"):
    files = [File(tuple(name.split("/")), Path()) for name in names]
    return [(x.label, x.late, "/".join(x.parts)) for x in owners_of(files, root)]


@pytest.mark.parametrize(
    ("name", "label", "late", "own"),
    [
        ("adamsamy_1001_50001_day02.ipynb", "adamsamy_1001", False, "day02.ipynb"),
        ("adamsamy_LATE_1001_50002_day02-1.ipynb", "adamsamy_1001", True, "day02.ipynb"),
        ("de_la_o_7_50003_a_12_345_b.py", "de_la_o_7", False, "a_12_345_b.py"),
        ("LATE_anon_x7Kp2_50004_a.zip/b/c.ipynb", "anon_x7Kp2", True, "a.zip/b/c.ipynb"),
        ("李明_1002_text.html", "李明_1002", False, "text.html"),
        ("Amy Adams_77_assignsubmission_file/day02.ipynb", "Amy Adams_77", False, "day02.ipynb"),
        ("Amy Adams_77_assignsubmission_file_/day02.ipynb", "Amy Adams_77", False, "day02.ipynb"),
        ("Amy Adams_77_assignsubmission_file_day02.ipynb", "Amy Adams_77", False, "day02.ipynb"),
        ("Week 4_alee_attempt_2025-03-03-09-15-00_day02.ipynb", "alee", False, "day02.ipynb"),
        (
            "W_4_al_attempt_2025-03-03-09-15-00_a_1_101_b.zip/c.py",
            "al",
            False,
            "a_1_101_b.zip/c.py",
        ),
        ("amy/day02_2026_1201_a.ipynb", "amy", False, "day02_2026_1201_a.ipynb"),
        ("amy/work_2026_1201_a.ipynb", "amy", False, "work_2026_1201_a.ipynb"),
        ("Amy_Day 2.IPYNB.json", "Amy", False, "Amy_Day 2.IPYNB.json"),
        ("amy_day02.zip/work/a.ipynb", "amy", False, "work/a.ipynb"),
    ],
)
def test_a_files_name_gives_its_student(name, label, late, own):
    assert owners(name, "bo/day02.ipynb", "cy/day02.ipynb")[0] == (label, late, own)


@pytest.mark.parametrize(
    ("names", "students"),
    [
        ("a/b/amy/day02.ipynb a/b/bo/day03.ipynb notes.txt", "amy bo notes"),
        ("week/a_1_101_x.ipynb week/b_2_102_x.ipynb c/x.ipynb", "a_1 b_2 c"),
        ("class/amy_day02.ipynb class/bo_day02.ipynb", "amy bo"),
        ("amy/day02.ipynb amy/day03_final.ipynb amy/my_kestrel/day02_a.py", "amy amy amy"),
        ("week4/amy.ipynb week4/bo.ipynb", "amy bo"),
        ("amy/day02_final.ipynb amy/day03_v2.ipynb", "amy amy"),
        ("amy/week1/day02.ipynb amy/week2/day03.ipynb", "amy amy"),
        ("amy/notebooks/a.ipynb amy/kestrel/b.py amy/tests/c.py", "amy amy amy"),
        ("hw-1-submissions/hw-1-a-b/a.ipynb hw-1-submissions/hw-1-c/a.ipynb", "a-b c"),
        ("hw-1-submissions/hw-1-c/a.ipynb", "c"),
    ],
)
def test_a_folder_around_the_class_is_no_student(names, students):
    assert [label for label, *_ in owners(*names.split())] == students.split()


def test_a_folder_of_cloned_repositories():
    assert owners("hw-1-amy/notebooks/a.ipynb", root="hw-1-submissions")[0][0] == "amy"


def record(draft, format=1):
    own = {"passed": True} if format == 1 else {"cleared": None, "verdict": None, "time": 1}
    return json.dumps({"format": format, "draft": draft, "saved": None} | own)


def test_all_that_can_be_marked_is_and_the_rest_is_listed(tmp_path):
    strides = standalone(exercises_of(2)["row_major_strides"].solution, "row_major_strides")
    from_site = {
        "my_kestrel/page/day02_column_bytes.json": record("column_bytes = np.prod([64, 1000])"),
        "my_kestrel/page/day02_row_major_strides.json": record("def half_written(", format=2),
        "my_kestrel/page/day02_lines_touched.json": record("", format=3),
        "my_kestrel/checked/day02_lines_touched.json": '{"format": 1, "passed": true}',
        "my_kestrel/day02_row_major_strides.py": strides,
        "my_kestrel/earlier/day02_row_major_strides_12.py": "older",
    }
    files = {
        "zip_1_101_work.zip": zipped({"work/day02.ipynb": notebook(RIGHT), "../out.py": ""}),
        "json_2_102_day02.ipynb.json": notebook(RIGHT),
        "script_3_103_a.py": f"\ufeff{opening(2)}\r\n# %%\r\n1 / 0\r\n# %%\r\n{RIGHT}",
        "bare_4_104_answers.py": "column_bytes = 64000",
        "two_5_105_day01.ipynb": notebook("tokens_per_second = 5", opening(2), RIGHT, day=1),
        "misnamed_6_106_day03.ipynb": notebook(WRONG),
        "twice_7_107_a.ipynb": notebook(WRONG + " # a"),
        "twice_7_108_b.ipynb": notebook(RIGHT + " # b"),
        "twice_7_109_b.py": "column_bytes = 1",
        "site_8_110_my_kestrel.zip": zipped(from_site),
        "pdf_9_111_day02.pdf": "%PDF",
        "torn_10_112_day02.ipynb": notebook(RIGHT)[:50],
        "badzip_11_113_a.zip": "no zip",
        "__MACOSX/._json_2_102_day02.ipynb": "",
    }
    write(tmp_path, {"class.zip": zipped(files)})
    said = kestrel("grade", tmp_path / "class.zip", "--out", tmp_path / "first.csv", status=1)
    for file, why in {
        "work.zip/../out.py": "Not marked. It is a link, or its path leads out",
        "day03.ipynb": "Its name says day 3, but it holds day 2",
        "108_b.ipynb": "It repeats twice_7_107_a.ipynb",
        "109_b.py": "Not marked. The same day is in a notebook",
        "work/day02.ipynb": "Its code is the same as that of json_2_102",
        "day02_lines_touched.json": "Not marked. It is damaged, or comes from a newer",
        "day02.pdf": "Not marked. It is not a notebook or a Python file",
        "112_day02.ipynb": "Not marked. It is not a Jupyter notebook",
        "113_a.zip": "Not marked. This zip cannot be read",
    }.items():
        assert f"{file}': {why}" in said
    assert said.count("': ") == 9
    rows = {(row["student"], row["exercise"]): row for row in table(tmp_path / "first.csv")}
    others = {name: result for name, result in results(rows).items() if result != "passed"}
    assert (
        others == {"misnamed_6": "not right", "torn_10": "unreadable"} and len(results(rows)) == 9
    )
    assert results(rows, "") == {"badzip_11": "unreadable", "pdf_9": "unreadable"}
    assert results(rows, "tokens_per_second") == {"two_5": "passed"}
    assert rows["site_8", "lines_touched"]["result"] == "not graded"
    assert rows["site_8", "row_major_strides"]["result"] == "passed"


def hand_in(tmp_path, files, **options):
    (work := tmp_path / "work").mkdir()
    found = Unpacker(work).files_in(write(tmp_path / "class", files))
    return HandIn(owners_of(found, "class"), **options)


def test_a_notebook_overrules_what_it_saved_and_other_days_can_be_left_out(tmp_path):
    files = {
        "amy/day02.ipynb": notebook(WRONG),
        "amy/day03.ipynb": notebook(day=3),
        "amy/my_kestrel/day02_lines_touched.py": "older",
    }
    found = hand_in(tmp_path, files, days=[2])
    assert [work.notebook for work in found.work] == ["amy/day02.ipynb"]
    assert [each.text[12:26] for each in found.notices] == ["It holds day 3", "The same day i"]
    assert "my_kestrel/day02_lines_touched.py" in found.work[0].beside


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (zipped({f"{n}.py": "" for n in range(2001)}), "over 2,000 files or 1 MB"),
        (zipped({"a.py": "#" * 1_000_001}), "over 2,000 files or 1 MB"),
        (zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({"d.py": ""})})})}), "inside 3"),
        (zipped({}), "It is empty"),
    ],
    ids=["files", "bytes", "depth", "empty"],
)
def test_a_students_zip_past_a_limit_is_listed_and_not_unpacked(
    tmp_path, monkeypatch, content, why
):
    monkeypatch.setattr(archive, "INNER_LIMIT", (2000, 10**6))
    [notice] = hand_in(tmp_path, {"amy.zip": content}).notices
    assert why in notice.text and len(list((tmp_path / "work").iterdir())) <= 3


def test_no_name_in_a_zip_leads_out_of_the_work_folder(tmp_path):
    names = "amy/../../a.py", f"{tmp_path}/b.py", "amy\\..\\..\\c.py", "amy/./d.py"
    found = hand_in(tmp_path, {"amy.zip": zipped(dict.fromkeys(names, "column_bytes = 1"))})
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["amy.zip"]
    assert [work.notebook[-4:] for work in found.work] == ["d.py", "b.py"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"class/a.txt": ""}, r"no \.ipynb files"),
        ({"class": "a"}, "as a folder or a zip"),
        ({}, "not a folder"),
    ],
)
def test_what_holds_no_work_is_refused(tmp_path, files, cause):
    with pytest.raises(ValueError, match=cause):
        grade(write(tmp_path, files) / "class")


def test_a_notebook_saved_on_windows_reads_the_same(tmp_path):
    chapter = (CHAPTERS / "day24_prefix_fingerprints.ipynb").read_bytes()
    (path := tmp_path / "a.ipynb").write_bytes(chapter)
    clean = read_cells(path)
    path.write_bytes(b"\xef\xbb\xbf" + chapter.replace(b"\n", b"\r\n"))
    assert read_cells(path) == clean and days_begun(clean) == [24]


def test_blackboards_receipt_or_else_the_other_names_say_where_a_login_starts(tmp_path):
    names = [f"Week_4_{who}_attempt_2025-03-03-09-15-00" for who in ("a_lee", "b_lee")]
    assert [x[0] for x in owners(*(f"{name}_a.ipynb" for name in names))] == ["a_lee", "b_lee"]
    files = {
        f"{names[0]}.txt": "Name: Ann Lee (a_lee)\r\nAssignment: Week_4\r\n",
        f"{names[0]}_day02.ipynb": notebook(WRONG),
        f"{names[0]}_day02.ipynb".replace("03-03", "03-02"): notebook(RIGHT),
    }
    found = hand_in(tmp_path, files)
    assert [(x.student, x.cells[1].source) for x in found.work] == [("Ann Lee_a_lee", WRONG)]
    assert [each.text for each in found.notices] == ["Not marked. There is a later attempt."]


def test_a_link_in_a_students_folder_is_not_followed(tmp_path):
    write(tmp_path, {"key.csv": "answers", "class/amy/day02.ipynb": notebook(RIGHT)})
    (tmp_path / "class/amy/data.csv").symlink_to(tmp_path / "key.csv")
    found = hand_in(tmp_path, {})
    assert list(found.work[0].beside) == ["day02.ipynb"]
    assert [each.text for each in found.notices] == ["Not marked. It is a link."]


def on_site(draft, passed):
    verdict = {"state": "passed", "message": "", "note": "", "counts": True, "draft": passed}
    return json.dumps(json.loads(record(draft, format=2)) | {"verdict": verdict})


@pytest.mark.usefixtures("no_kernels")
def test_a_number_that_passed_on_the_site_counts_after_an_edit_or_a_reset(tmp_path):
    right, edited = "column_bytes = 64000", "column_bytes = 6400"
    records = {
        "edits": on_site(edited, right),
        "never passed": record(edited, format=2),
        "older site, edits": record(edited),
        "older site, leaves it": record(right),
        "resets": on_site(None, right),
    }
    files = {f"{n}/my_kestrel/page/day02_column_bytes.json": x for n, x in records.items()}
    rows = grade(write(tmp_path / "class", files), status=1)
    assert list(results(rows).values()) == ["passed", "not right", "not graded", "passed", "passed"]


@pytest.mark.usefixtures("no_kernels")
def test_other_days_take_few_lines_and_are_named(tmp_path):
    term = {
        f"my_kestrel/page/day{d:02}_{n}.json": record("", 2) for n, d in day_of_exercise().items()
    }
    term |= {f"my_kestrel/earlier/day02_lines_touched_{n}.py": "" for n in range(9)}
    files = {
        "ann/my_kestrel.zip": zipped(term | {"my_kestrel/day03_amat_nanoseconds.py": "x = 1"}),
        "bo/day03.ipynb": notebook(day=24),
        "cy/day03.ipynb": notebook(day=3),
        **{f"cy/plot{n}.png": "" for n in range(9)},
    }
    rows = grade(write(tmp_path / "class", files), "--days=3", "--report", out := tmp_path / "out")
    pages = {path.stem: path.read_text() for path in out.glob("feedback/*")}
    assert [pages[name].count("Not marked") for name in ("ann", "bo", "cy")] == [0, 1, 1]
    said = "Its name says day 3, but it holds day 24, which was not asked for."
    assert said in pages["bo"] and "and 4 more" in pages["cy"]
    assert results(rows, "") == {"bo": "other day"}
    assert [x["status"] for x in table(out / "gradebook.csv")] == ["marked", "other day", "marked"]
