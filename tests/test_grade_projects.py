"""A project's bench runs again outside the sandbox, on secret seeds, and its marks add up."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from grading_kit import CANVAS, MOODLE, kestrel, notebook, table, totals, write, zipped

from kestrel.course.grading import launch
from kestrel.course.grading.notebook import Cell
from kestrel.course.grading.projects.benches import Secret, visit_seeds
from kestrel.course.grading.projects.excerpt import excerpt_of
from kestrel.course.grading.projects.measuring import Measurement, Measuring
from kestrel.course.grading.projects.rubrics import RUBRICS
from kestrel.course.labs import mystery, promises, tutor_memory
from kestrel.lessons.gpu.toolkit import HAS_TRITON

BOOK = Path(__file__).parents[1] / "book"
HEAT = "from kestrel.course.labs.heat_flow import score"
BANDS = f"""{HEAT}
def in_bands(width):
    def order(rows, columns, steps):
        for step in range(steps):
            for first in range(0, columns, width):
                for row in range(1, rows - 1):
                    yield step, row, max(1, first), min(columns - 1, first + width)
    return order"""
ENDLESS = "while True:\n    pass"
BLACKBOARD = (
    '"Last Name","First Name","Username","Project 2 [Total Pts: 50 Score] |9"\nOne,A,one,\n'
)


def brief(number):
    return (BOOK / f"project{number}.md").read_text("utf-8")


def starter(number):
    return re.search(r"```python\n(.*?)```", brief(number), re.S)[1]


def last_line(number):
    return re.search(r"`(HAND_IN = .*?)`", brief(number))[1]


def project(*cells):
    return notebook(*cells, day=None)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stated_scores(monkeypatch):
    """For tests of what comes after the bench. A hand-in's last word is its score."""
    runs = []

    def run(measuring):
        runs.append(figure := float(measuring.excerpt.cells[-1].split()[-1]))
        return Measurement("measured", f"{figure} cycles.", [figure])

    monkeypatch.setattr(Measuring, "run", run)
    monkeypatch.setattr(launch, "prepare", lambda _: None)
    return runs


def stating(cycles):
    return project(HEAT, f"HAND_IN = {cycles}")


def marked(number, hand_ins, *flags, status=0):
    """What the bench said of each student, and its mark."""
    write(Path("class"), {f"{name}/p.ipynb": project(*cells) for name, cells in hand_ins.items()})
    kestrel("grade", "class", "--project", number, *flags, status=status)
    rows = table(Path(f"project{number}-marking/sheet.csv"))
    return {row["student"]: (row["bench mark"], row["bench said"]) for row in rows}


def secret_of(number):
    return Secret(json.loads(Path(f"project{number}-marking/secret.json").read_bytes())["secret"])


def fill(marks, path=Path("project2-marking/sheet.csv"), **dialect):
    """Type each student's marks into the five rows after the measured one, and a comment."""
    rows = [[*(first := table(path))[0]], *([*row.values()] for row in first)]
    for row in rows:
        if row[0] in marks:
            row[3:9] = marks[row[0]]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize("number", RUBRICS)
def test_a_briefs_table_and_names_are_the_graders(number):
    rubric, text = RUBRICS[number], brief(number).partition("## Rubric")[2]
    rows = re.findall(r"^\| ([^|]+) \| (\d+) \|(.*)\|$", text, re.M)
    assert {name: int(most) for name, most, _ in rows} == rubric.rows
    [cells] = [rest.split("|") for name, _, rest in rows if name == rubric.measured]
    for cell, level in zip(cells, ("full", "half", "none"), strict=True):
        numbers = re.findall(r"\d[\d.]*\d|\d", re.sub(r"load [\d.]*\d|,", "", cell))
        stated = [getattr(scale, level) for scale in rubric.scales]
        assert list(map(float, numbers)) == [each for each in stated if each is not None]
    assert tuple(re.findall(r"(\w+)=", last_line(number))) == rubric.names
    assert f"={rubric.starter}" in last_line(number) and rubric.bench in starter(number)


@pytest.mark.parametrize(
    ("number", "marks"),
    [
        (1, {(20,): 30, (18,): 30, (17,): 28.33, (9,): 15, (3,): 5, (0,): 0}),
        (2, {(0.63,): 30, (0.94,): 28.96, (1.35,): 26.73, (3.23,): 16.47, (3.5,): 15, (10.09,): 0}),
        (3, {(468, 88): 30, (728, 147): 15.9, (500, 150): 15, (2075, 90): 7.5, (3888, 3483): 0}),
        (4, {(90, 70, 52): 35, (88, 71, 137): 23.77, (70, 24, 42): 20.65, (65, 0, 999): 17.5}),
        (4, {(57.5, 70, 50): 8.75, (44, 15, 64): 0}),
        (5, {(22.0,): 35, (24.8,): 28.5, (27,): 17.5, (27.8,): 10.5, (29.3,): 0}),
    ],
)
def test_the_scale_is_continuous_between_the_stated_marks(number, marks):
    assert {figures: RUBRICS[number].marks(figures) for figures in marks} == marks


def test_only_what_the_solution_needs_is_run():
    def kept(*sources):
        return "\n".join(excerpt_of([Cell("code", x) for x in sources], RUBRICS[2]).cells)

    cells = [
        f"import seaborn, sys\n{HEAT}\nsys.path.append('lib')",
        "%%writefile mine.py\nx = 1",
        "SIZES = []\ndef fill(x):\n    x.append(8)\nfill(SIZES)",
        "def tune():\n    global WIDTH\n    WIDTH = 4\ntune()",
        "%%time\ndef order(*_):\n    return SIZES, WIDTH\nslow = timed(order)",
        "def (",
        "def timed(x):\n    return x\ntimed(SIZES)",
        "%timeit order()\nfor pad in (0, 1):\n    print(score(order, pad))",
    ]
    for code in kept(*cells), kept(*cells, "HAND_IN = dict(order=order)"):
        assert all(x in code for x in ("'lib'", "mine.py", "\nfill(SIZES)", "\ntune()"))
        assert not any(x in code for x in ("seaborn", "timed", "timeit"))
        assert ("note(score, order, pad)" in code) != ("HAND_IN" in code)


def test_a_class_goes_from_hand_ins_to_the_import_by_the_books_commands():
    """The benches really run. 8.99 cycles earn 2.32 of 30."""
    patched = f"""{HEAT}
import kestrel.course.labs.heat_flow as bench
def order(rows, columns, steps):
    bench.L1_MISS = bench.L2_MISS = 0
    print("0.10 cycles an update")
    return [(0, 1, 1, 2)]"""
    sweep = "for width in (1024, 512):\n    print(score(in_bands(width)))"
    files = {
        "onestudent_1_501_project2.ipynb": project(
            BANDS, "order = in_bands(512)", ENDLESS, last_line(2)
        ),
        "twostudent_LATE_2_502_Project 2.ipynb": project(BANDS, sweep, ENDLESS),
        "threestudent_3_503_project2.ipynb": project(patched, last_line(2)),
    }
    roster = CANVAS.replace("Week 1", "Project 2")
    write(Path(), {"submissions.zip": zipped(files), "roster.csv": roster})
    page = (BOOK / "project-marks.md").read_text("utf-8").replace("\\\n", "")
    first, second = (shlex.split(x) for x in re.findall(r"^kestrel (grade .*)", page, re.M))
    assert "Students still to mark: 3" in kestrel(*first)
    sheet = table(Path("project2-marking/sheet.csv"))
    assert [row["The score (out of 30)"] for row in sheet] == ["2.32", "2.32", "0", ""]
    assert "has no `HAND_IN`" in sheet[1]["bench said"]
    assert sheet[2]["bench said"] == "not right: The cell (1, 1) never had its last step."
    assert len(table(Path("project2/canvas.csv"))) == 1  # only the points possible
    marks = {
        "One, Student": [15, 10, 20, 15, 10, "Clear <plots>."],
        "Two, Student": [15, 5, "12,5", 0, 10, ""],
        "Three, Student": [0, 10, 10, 15, 0, ""],
    }
    saved = fill(marks, delimiter=";").read_bytes()
    write(Path(), {"adjust.csv": "student,exercise,points,comment\n3,The score,6,One slip.\n"})
    kestrel(*second)
    assert Path("project2-marking/sheet.csv").read_bytes() == saved
    assert [*totals(Path("project2")).values()] == ["72.32", "34.82", "41", ""]
    imported = [row["Project 2 (55)"] for row in table(Path("project2/canvas.csv"))]
    assert imported == ["20", "14.46", "6.96", "8.2"]
    feedback = Path("project2/feedback/One_Student.html").read_text("utf-8")
    assert all(x in feedback for x in ("72.32 out of 100", "8.99 cycles", "Clear &lt;plots&gt;."))
    assert Path("project2/canvas-feedback.zip").exists()
    report = [x.read_bytes() for x in Path("project2").rglob("*.*")]
    assert not any(secret_of(2).text.encode() in each for each in report)


def test_each_way_to_fail_has_its_verdict_and_this_machines_is_no_zero():
    def order(body):
        return [HEAT, f"def order(*_):\n    {body}", last_line(2)]

    hand_ins = {
        "crashes": order("import os; os._exit(1)"),
        "endless": order("import time; time.sleep(99)"),
        "raises": order("1 / 0"),
        "forges": order("_kestrel_recorder.line.send('measured', '', '[0.1]')"),
        "lacks": ["import not_installed", *order("return not_installed.order()")],
        "nothing": [HEAT],
        "loses": [BANDS, "order = in_bands(512)", "import os\norder = os._exit(1)", last_line(2)],
        "misspelt": [*order("pass"), "HAND_IN['padding'] = 1"],
    }
    found = marked(2, hand_ins, "--timeout", 2, status=1)
    assert {name: (mark, said.partition(":")[0]) for name, (mark, said) in found.items()} == {
        "crashes": ("0", "crashed"),
        "endless": ("0", "timed out"),
        "raises": ("0", "not right"),
        "forges": ("0", "not right"),
        "lacks": ("", "not graded"),
        "nothing": ("", "not graded"),
        "loses": ("", "not graded"),
        "misspelt": ("", "not graded"),
    }
    assert "ZeroDivisionError" in found["raises"][1] and "not_installed" in found["lacks"][1]


def test_a_kernel_that_cannot_start_gives_nobody_a_zero():
    mark, said = marked(2, {"ann": [starter(2)]}, "--memory-gib", 0.1, status=1)["ann"]
    assert mark == "" and "machine cannot run the bench" in said


def test_a_survey_gets_the_secret_machines_clocks_and_cannot_see_the_secret(monkeypatch):
    monkeypatch.setattr(mystery, "MARKED_SEEDS", range(2))
    survey = f"""from kestrel.course.labs.mystery import Figures
import os
def survey(clock):
    try:
        clock([-1])
    except ValueError:
        seen = os.path.exists({str(Path("project1-marking").resolve())!r})
        raise KeyError(f"{{clock(range(300_000))}} {{seen}}")"""
    public = """from kestrel.course.labs.mystery import mystery
truths = (mystery(seed)[1] for seed in range(100, 120))
survey = lambda clock: next(truths)"""
    truths = [mystery.mystery(x)[1] for x in Secret("x" * 16).seeds("machine", range(2))]
    told = f"import kestrel.course.labs.mystery\nsurvey = lambda _, x={[(*truths[0],)]}: x.pop()"
    stored = json.dumps({"format": 1, "project": 1, "secret": "x" * 16})
    write(Path(), {"project1-marking/secret.json": stored})
    found = marked(1, {"ann": [survey], "bo": [public], "cy": [told, last_line(1)]})
    clock, _ = mystery.mystery(secret_of(1).seeds("machine", range(1))[0])
    assert f"{clock(range(300_000))} False" in found["ann"][1]
    assert found["bo"][1].startswith("measured: 0 of 2 machines")
    assert found["cy"][0] == "1.67" and "It failed on 1 of them" in found["cy"][1]


def test_a_scheduler_scores_in_the_sandbox_what_it_scores_on_the_public_bench(monkeypatch):
    monkeypatch.setattr(promises, "MARKED_SEEDS", range(1))
    mine = """from kestrel.course.labs.promises import Timed
class Mine(Timed):
    def advance(self, work):
        super().advance(work)
        self.max_tokens = 40 if self.clock() % 10 < 5 else 300"""
    cheat = mine.replace("super().advance(work)", "work[0][0].computed += 9999")
    found = marked(4, {"ann": [mine, last_line(4)], "bo": [cheat, last_line(4)]})
    exec(mine, names := {})
    for load in 1, 1.25:
        seeds = secret_of(4).seeds(f"load {load}", range(1))
        assert (
            f"At load {load}: {promises.score(names['Mine'], seeds, load=load)}" in found["ann"][1]
        )
    assert found["bo"][0] == "0" and "Only a step may add" in found["bo"][1]


def test_a_plan_scores_in_the_sandbox_what_it_scores_on_the_public_bench(monkeypatch):
    monkeypatch.setattr(tutor_memory, "MARKED_SEEDS", range(1))
    mine = """from kestrel.course.labs.tutor_memory import Plan
from kestrel.cache.policies import POLICIES
class Mine(Plan):
    def __init__(self):
        self.policy = POLICIES["lfu"]()
    def arrange(self, visit):
        return ("rules", "lesson", "profile", "marks", "history", "clock", "question")
    def save(self, visit, blocks, stored):
        return stored + 6"""
    found = marked(5, {"ann": [mine, last_line(5)]})
    exec(mine, names := {})
    score = tutor_memory.score(names["Mine"], visit_seeds(secret_of(5), range(1)))
    assert found["ann"][1] == f"measured: The bench gave {score}."


def test_project_5s_secret_seeds_are_as_hard_as_the_public_ones():
    exec(starter(5).rpartition("print(")[0], names := {})
    seeds = visit_seeds(Secret("x" * 16), range(100, 102))
    public, secret = (tutor_memory.score(names["Mine"], x).cost for x in ([100, 101], seeds))
    assert min(seeds) > 2**128 and secret == pytest.approx(public, abs=0.2)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_TRITON, reason="needs Triton")
def test_project_3s_kernels_are_traced_on_secret_inputs():
    [(mark, said)] = marked(3, {"ann": [starter(3), last_line(3)]}).values()
    assert mark == "0" and "With `tokens=256`: Token 0 got 0.000, and should get -" in said


@pytest.mark.skipif(not HAS_TRITON, reason="needs Triton")
@pytest.mark.parametrize(
    ("outside", "inside"),
    [
        ("import os", "os.floor(1)"),
        ("from kestrel.course.labs.gpu_lab import trace", "trace()"),
        ("from triton import runtime", "runtime"),
        ("", "import os"),
        ("", "eval('1')"),
        ("", "interpreter_builder"),
        ("", "out.handle"),
        ("", "tl.core"),
        ("", "out.__class__"),
        ("", "tl.load = tl.store"),
        ("", "tl.atomic_add(out, 1)"),
        ("eval = eval", "pass"),
        ("@triton.jit\ndef f():\n    eval('1')\nfloat = f\nx = float()\neval = 1", "pass"),
        ("@triton.jit\ndef f():\n    eval('1')\nx = f()\neval = 1", "pass"),
        ("def f():\n    pass", "f()"),
    ],
)
def test_only_tritons_language_reaches_the_tracer(outside, inside):
    from kestrel.course.grading.projects.launches import Foreign, vetted

    def module(outside, inside):
        imports = "import triton, sys\nimport triton.language as tl"
        return f"{imports}\n{outside}\n@triton.jit\ndef kernel(out, N: tl.constexpr):\n    {inside}"

    fine = vetted(module("LOW = tl.constexpr(float('-inf'))", "tl.store(out, tl.exp(LOW).to(N))"))
    assert "tl.exp(LOW)" in fine and "sys" not in fine
    with pytest.raises(Foreign):
        vetted(module(outside, inside))


@pytest.mark.skipif(not HAS_TRITON, reason="needs Triton")
def test_a_kernel_written_as_the_books_are_is_tritons_language():
    from kestrel.course.checking.extract import standalone
    from kestrel.course.grading.projects.launches import vetted
    from kestrel.lessons.gpu.flash import flash_kernel

    assert "def flash_kernel" in vetted(standalone(flash_kernel, "kernel"))


@pytest.mark.parametrize(
    ("roster", "name", "flags", "file", "row"),
    [
        (MOODLE, "Student One_7_assignsubmission_file/p.ipynb", [], "moodle", "One,81.47,100"),
        (
            BLACKBOARD,
            "Project 2_one_attempt_2025-03-03-09-15-00_p.ipynb",
            ["--due", "2025-03-03 09:00"],
            "blackboard",
            "one,40.73",
        ),
    ],
)
def test_the_totals_reach_moodle_and_blackboard(stated_scores, roster, name, flags, file, row):
    write(Path(), {"in.zip": zipped({name: stating(3.23)}), "roster.csv": roster})
    command = "grade", "in.zip", "--project=2", "--roster=roster.csv", "--title=Project 2", *flags
    kestrel(*command)
    path = Path("project2-marking/sheet.csv")
    path.write_text(path.read_text("utf-8").replace(",,,,,,,", ",15,10,20,15,10,,", 1), "utf-8")
    kestrel(*command, "--late", "5/day")
    assert row in Path(f"project2/{file}.csv").read_text("utf-8")


def test_an_empty_cell_is_no_zero_and_only_changed_work_runs_again(stated_scores):
    write(Path("class"), {"ann_project2.ipynb": stating(3.5), "bo_project2.ipynb": stating(0.75)})
    write(Path("class"), {"cy/p.ipynb": "{", "di/day02.ipynb": notebook()})
    kestrel("grade", "class", "--project", 2)
    secret = secret_of(2)
    sheet = fill({"ann": [1, 1, 1, 1, 1, ""], "bo": [1, 1, "", 1, 1, ""]})
    write(Path("class"), {"ann_project2.ipynb": stating(0.5), "ed/p.ipynb": stating(7)})
    said = kestrel("grade", "class", "--project", 2)
    assert "No total for bo. Still to mark: Counts." in said and "ed has no row" in said
    rows = {x["student"]: (x["status"], x["total"]) for x in table(Path("project2/gradebook.csv"))}
    assert rows == {
        "ann": ("marked", "35"),  # the sheet's 15 is only what the bench said before
        "bo": ("to mark", ""),
        "cy": ("unreadable", ""),
        "di": ("other work", ""),
        "ed": ("to mark", ""),
    }
    assert sorted(stated_scores) == [0.5, 0.75, 3.5, 7] and secret_of(2) == secret
    sheet.write_text(sheet.read_text("utf-8").replace("ann,,15,", "ann,,0,"), "utf-8")
    moved = sheet.rename("marks.csv")
    assert "ann gets your 0" in kestrel("grade", "class", "--project", 2, "--sheet", moved)
    assert totals(Path("project2"))["ann"] == "5"


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("sheet.csv", "15,1,", "15,16,", "from 0 to 15, not '16'"),
        ("sheet.csv", "15,1,", "15,n/a,", "not 'n/a'"),
        ("sheet.csv", "ann,", "anne,", "no such student"),
        ("sheet.csv", "Counts", "Sums", "one column called 'Counts (out of 20)'"),
        ("sheet.csv", "ipynb,1", "ipynb,2", "newer version"),
        ("secret.json", '"format": 1', '"format": 2', "newer version"),
        ("secret.json", '"project": 2', '"project": 4', "that of project 4"),
    ],
)
def test_a_fault_in_the_instructors_files_is_named(stated_scores, file, old, new, said):
    write(Path("class"), {"ann/p.ipynb": stating(3.5), "bo/p.ipynb": stating(4)})
    kestrel("grade", "class", "--project", 2)
    path = fill({"ann": [1, 1, 1, 1, 1, ""]}).with_name(file)
    path.write_text(changed := path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=re.escape(said)):
        kestrel("grade", "class", "--project", 2)
    assert path.read_text("utf-8") == changed


@pytest.mark.parametrize("number", RUBRICS)
def test_a_project_handed_to_the_wrong_command_is_recognised(stated_scores, number):
    write(Path("class"), {"ann/p.ipynb": project(starter(number)), "ann/store.py": "x = 1"})
    with pytest.raises(ValueError, match=f"Use `--project {number}`"):
        kestrel("grade", "class")
    with pytest.raises(ValueError, match=f"It holds project {number}"):
        kestrel("grade", "class", "--project", number % 5 + 1)
    with pytest.raises(ValueError, match="--days is for exercises"):
        kestrel("grade", "class", "--project", number, "--days", 2)
