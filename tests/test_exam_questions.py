"""Multiple choices and essays in an exam, and the papers of the release."""

import csv
import json
from pathlib import Path

import pytest
from grading_kit import CANVAS, answered, grade, kestrel, no_kernels, results, table, totals, write  # noqa: F401

from kestrel.course.grading.essays import CUT, MOST_CHARACTERS, NOT_FOUND, PROMPT

RELEASED = Path(__file__).parent / "released/4322602/exam"
OPENING = "from kestrel.course import Question\nSEED = 1\nquestions = lambda dice: "
CHOICE = """Question("pick", "Which?", "two", slips={"one": "Too few."},
    options=["one", "two", "```python\\nthree = 3\\n```"], worked="Count.")"""
ESSAY = 'Question("why", f"Why {dice.random()}?", essay=True)'


def papers_of(folder, questions, roster=CANVAS):
    write(folder, {"exam.py": f"{OPENING}[{questions}]", "roster.csv": roster})
    kestrel("exam", folder / "exam.py", f"--roster={folder}/roster.csv", f"--out={folder}/out")
    return {path.stem: path for path in (folder / "out/papers").iterdir()}


def flags(folder):
    return [f"--exam={folder}/exam.py", f"--roster={folder}/roster.csv", f"--report={folder}/marks"]


@pytest.mark.usefixtures("no_kernels")
def test_a_paper_of_the_release_is_marked_and_its_stamp_is_drawn_again(tmp_path):
    paper = RELEASED / "Ada.ipynb"
    write(tmp_path, {"exam.py": (RELEASED / "exam.py").read_bytes(), "roster.csv": "name\nAda"})
    write(tmp_path, {"class/Ada.ipynb": answered(paper, "bytes_fetched = 46976", "word = 'cash'")})
    rows = grade(tmp_path / "class", *flags(tmp_path))
    assert [row["result"] for row in rows.values()] == ["passed", "not right"]
    kestrel("exam", tmp_path / "exam.py", flags(tmp_path)[1], f"--out={tmp_path}/out")
    assert json.loads((tmp_path / "out/papers/Ada.ipynb").read_bytes()) == json.loads(
        paper.read_bytes()
    )


@pytest.mark.usefixtures("no_kernels")
def test_a_choice_is_answered_by_its_letter(tmp_path):
    right, slip, other = ("passed", "It is B."), "It is not A. Too few.", "The answer is one letter"
    expected = {
        "'B'": right,
        "' b '": right,
        "'(b)'": right,
        "'\uff42'": right,
        "'a'": ("not right", slip),
        "'AB'": ("not right", f"{other} from A to C, not 'AB'."),
        "'D'": ("not right", f"{other} from A to C, not 'D'."),
        "2": ("not right", f"{other} from A to C, not 2."),
        "''": ("not yet", "No answer was given."),
    }
    names = [f"S{n}" for n in range(len(expected))]
    papers = papers_of(tmp_path, CHOICE, "\n".join(["name", *names]))
    for name, given in zip(names, expected, strict=True):
        write(tmp_path / "class", {f"{name}.ipynb": answered(papers[name], f"pick = {given}")})
    rows = grade(tmp_path / "class", *flags(tmp_path)).values()
    assert [(row["result"], row["feedback"]) for row in rows] == [*expected.values()]
    key = table(tmp_path / "out/key.csv")[0]
    assert (key["answer"], key["worked"]) == ("B", "Count.")
    assert key["text"].endswith("**A.** one\n\n**B.** two\n\n**C.**\n\n```python\nthree = 3\n```")
    assert "Too few" not in papers["S0"].read_text() and "Count" not in papers["S0"].read_text()

    write(tmp_path, {"exam.py": OPENING + f"[{CHOICE}]".replace('"one", "two"', '"two", "one"')})
    rows = grade(tmp_path / "class", *flags(tmp_path), status=1)
    assert set(results(rows, "pick").values()) == {"not graded"}


def test_a_letter_without_quotes_and_a_neighbours_paper_are_named_as_such(tmp_path):
    papers = papers_of(tmp_path, CHOICE, "name\nAda\nBo")
    work = {"Ada.ipynb": answered(papers["Ada"], "pick = B"), "Bo.ipynb": answered(papers["Ada"])}
    rows = grade(write(tmp_path / "class", work), *flags(tmp_path), status=1)
    assert rows["Ada", "pick"]["feedback"] == "Its cell raised NameError: name 'B' is not defined"
    assert rows["Bo", "pick"]["result"] == "not graded"
    assert "It is the paper of Ada." in (tmp_path / "marks/summary.html").read_text("utf-8")
    assert "Ada" not in (tmp_path / "marks/feedback/Bo.html").read_text("utf-8")


def test_an_essay_holds_back_the_total_until_it_is_marked(tmp_path):
    papers = papers_of(tmp_path, f"{ESSAY}, {CHOICE}")
    essays = {"One": '=Since """ \\N, and; so\ton\n\n缓存', "Two": PROMPT, "Three": "ab " * 60_000}
    for name, essay in essays.items():
        paper = answered(papers[f"{name}_Student"], "pick = 'b'")
        paper = paper.replace(json.dumps(PROMPT), json.dumps(essay))
        write(tmp_path / "class", {f"{name} Student.ipynb": paper})
    marking = [*flags(tmp_path), "--title=Week 1"]
    grade(tmp_path / "class", *marking, status=1)
    assert set(totals(tmp_path / "marks").values()) == {""}
    assert [row["Student"] for row in table(tmp_path / "marks/canvas.csv")] == ["Points Possible"]
    rows = table(tmp_path / "marks/essays.csv")
    cut = f"{essays['Three'][:MOST_CHARACTERS]} {CUT}"
    assert [row["essay"] for row in rows] == [f"'{essays['One']}", NOT_FOUND, cut]
    key = [row["text"] for row in table(tmp_path / "out/key.csv") if row["question"] == "why"]
    assert [row["question"] for row in rows] == key[:3]

    rows[0] |= {"points": "0.5", "comment": "Half of it."}
    rows[1] |= {"points": "0"}
    rows[2] |= {"comment": "A comment is no mark."}
    with (tmp_path / "adjust.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    grade(tmp_path / "class", *marking, f"--adjust={tmp_path}/adjust.csv", status=1)
    imported = [row["Week 1 (55)"] for row in table(tmp_path / "marks/canvas.csv")]
    assert imported == ["20", "15", "10"]
    assert table(tmp_path / "marks/essays.csv") == rows


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("Question('n', '?')", "has no answer"),
        ("Question('n', '?', 1, essay=True)", "takes no answer"),
        ("Question('n', '?', 'c', options=['a', 'b'])", "one of its options"),
        ("Question('n', '?', 'a', slips={'B': '!'}, options=['a', 'b'])", "one of its options"),
        ("Question('n', '?', 'a', options=['a', 'a '])", "all different"),
        ("Question('n', '?', 'a', options=['a'])", "from 2 to 26"),
        ("Question('n', '?', '1', options=[*map(str, range(27))])", "from 2 to 26"),
        ("Question('n', '?', 1, options=[1, 2])", "list of strings"),
        ("Question('n', '?', 'a', options='ab')", "list of strings"),
        ("Question('n', '?', 'a', bool, options=['a', 'b'])", "takes no check"),
    ],
)
def test_a_question_of_no_clear_kind_is_refused(tmp_path, question, cause):
    with pytest.raises(ValueError, match=cause):
        papers_of(tmp_path, question)
    assert not (tmp_path / "out").exists()


def test_the_guides_example_mixes_the_bank_with_a_choice_and_an_essay(tmp_path):
    guide = (Path(__file__).parents[1] / "book/grading.md").read_text("utf-8")
    [example] = [x for x in guide.split("```") if "def more_questions" in x]
    source = f"{example.removeprefix('python')}\nSEED, questions = 1, more_questions"
    write(tmp_path, {"exam.py": source, "roster.csv": "name\nA"})
    kestrel("exam", tmp_path / "exam.py", flags(tmp_path)[1], f"--out={tmp_path}/out")
    choice, essay, *drawn = table(tmp_path / "out/key.csv")
    assert f"**{choice['answer']}.** Along the rows" in choice["text"]
    assert essay["answer"] == "essay" and [bool(row["worked"]) for row in drawn] == [True, True]
