"""Chinese notebooks, quizzes and feedback say the same as the English, and get the same marks."""

import json
from random import Random

import nbformat
import pytest
from grading_kit import (
    CANVAS,
    MOODLE,
    RIGHT,
    answered,
    grade,
    kestrel,
    no_kernels,  # noqa: F401
    notebook,
    table,
    write,
    zipped,
)

from kestrel.course import begin
from kestrel.course.grading.essays import PROMPT, essays_in
from kestrel.course.grading.notebook import Cell
from kestrel.course.language.phrasebook import HAN
from kestrel.course.language.speaking import catalogue_of, speaking, translate
from kestrel.course.manifest import CHAPTERS, DAYS
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of
from kestrel.course.quiz.question import Question
from kestrel.course.quiz.translating import translated
from tools.translations.files import untranslated
from tools.translations.rules import NUMBER


@pytest.fixture(scope="module")
def chapters(tmp_path_factory):
    kestrel("lab", folder := tmp_path_factory.mktemp("zh"), "--language", "zh", "--copy-only")
    return folder


def code_of(path):
    nbformat.validate(chapter := nbformat.read(path, as_version=4))
    return {cell.id: cell.source for cell in chapter.cells if cell.cell_type == "code"}


def test_a_chinese_chapter_has_the_english_code_and_one_cell_more(chapters):
    for day in DAYS.values():
        code = code_of(chapters / day.notebook)
        assert 'speak("zh")' in code.pop("language") and code == code_of(CHAPTERS / day.notebook)
    cells = nbformat.read(chapters / DAYS[8].notebook, as_version=4).cells
    assert cells[0].source.startswith("# 第 8 天：循环分块\n")
    place = next(n for n, cell in enumerate(cells) if "def padded_width" in cell.source)
    assert "<code" in cells[place - 1].source and HAN.search(cells[place - 1].source)


def test_a_folder_remembers_its_language_and_a_change_of_it_loses_no_work(tmp_path):
    first, second = (tmp_path / DAYS[day].notebook for day in (1, 2))
    kestrel("lab", tmp_path, "--language", "zh-CN", "--copy-only")
    first.write_text("mine")
    kestrel("lab", tmp_path, "--copy-only")
    assert "language" in code_of(second)
    kestrel("lab", tmp_path, "--language", "en", "--copy-only")
    assert second.read_bytes() == (CHAPTERS / second.name).read_bytes()
    assert first.read_text() == "mine" and "language" not in code_of(
        first.with_stem(f"{first.stem}_new")
    )


def test_a_notebook_gives_verdicts_and_hints_in_chinese(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with speaking("zh"):
        today = begin(8)
        html, hint = today.check("scratchpad_tile", 224)._repr_html_(), today.hint("padded_width")
    assert "<b>不正确。</b>" in html and "224" in html and "four bytes" not in html
    assert hint.data.startswith("**提示 1") and "$rm \\bmod 64$" in hint.data


def test_both_editions_get_the_same_marks_and_feedback_can_be_chinese(chapters, tmp_path):
    answers = "column_bytes = 4000", "def row_major_strides(shape, itemsize):\n    return ()"
    checked = [
        f"{x}\ntoday.check({(name := x.removeprefix('def ').split('(')[0].split()[0])!r}, {name})"
        for x in answers
    ]
    work = {
        f"{name}/day02.ipynb": answered(folder / DAYS[2].notebook, *checked)
        for name, folder in [("en", CHAPTERS), ("zh", chapters)]
    }
    write(tmp_path, {"adjust.csv": "student,exercise,comment\nzh,total,Not right."})
    flags = "--report", tmp_path / "report", "--adjust", tmp_path / "adjust.csv", "--language", "zh"
    rows = grade(write(tmp_path / "work", work), *flags)
    en, zh = (
        {
            name: (row["result"], row["feedback"])
            for (whose, name), row in rows.items()
            if whose == x
        }
        for x in ("en", "zh")
    )
    assert en == zh and zh["column_bytes"][0] == zh["row_major_strides"][0] == "not right"
    page = (tmp_path / "report/feedback/zh.html").read_text("utf-8")
    assert '<html lang="zh-CN">' in page and "得分 0，满分" in page and "不是 4,000。" in page
    assert "老师的评语： Not right." in page and "bytes wanted" not in page
    assert "bytes wanted" in (tmp_path / "report/summary.html").read_text("utf-8")


@pytest.mark.parametrize("day", QUIZ_DAYS)
def test_a_chinese_question_keeps_its_numbers_and_its_one_right_option(day):
    is_complete = not untranslated(catalogue_of(day)) + untranslated("kit")
    for generator in generators_of(day):
        for asked in (generator(Random(seed)) for seed in range(10)):
            with speaking("zh"):
                shown = translated(asked)
            assert set(NUMBER.findall(asked.text)) <= set(NUMBER.findall(shown.text))
            assert not is_complete or "尚未翻译" not in repr(shown)
            assert len(set(shown.options)) == len(asked.options)
            if asked.options:
                assert shown.options.index(shown.answer) == asked.options.index(asked.answer)


@pytest.mark.usefixtures("no_kernels")
def test_chinese_papers_have_the_english_key_and_are_marked(tmp_path):
    roster = write(tmp_path, {"roster.csv": CANVAS}) / "roster.csv"
    for language in "en", "zh":
        flags = "--roster", roster, "--seed", "1", "--language", language
        kestrel("quiz", "--days", "8", "--format", "notebook", "--out", tmp_path / language, *flags)
    en, zh = (table(tmp_path / language / "key.csv") for language in ("en", "zh"))
    assert [row["answer"] for row in en] == [row["answer"] for row in zh]
    paper = tmp_path / "zh/papers" / zh[0]["paper"]
    assert "".join(json.loads(paper.read_bytes())["cells"][2]["source"]).startswith("## 第 1 题\n")
    own = {row["question"]: row["answer"] for row in zh if row["paper"] == paper.name}
    answers = (f"{name} = {repr(x) if x.isalpha() else x}" for name, x in own.items())
    work = write(tmp_path / "work", {paper.name: answered(paper, *answers)})
    rows = grade(work, "--exam", tmp_path / "zh/exam.py")
    assert {name: row["result"] for (_, name), row in rows.items()} == dict.fromkeys(own, "passed")


@pytest.mark.usefixtures("no_kernels")
def test_moodles_comment_and_a_late_penalty_are_in_chinese_and_replace_an_earlier_comment(tmp_path):
    header, late = MOODLE.splitlines()[:2]
    earlier = "<p>See me.</p><p>Marked by Kestrel: 0 out of 3.</p>"
    roster = f'{header},Feedback comments\n{late},"{earlier}"\n'
    export = {"Student One_7_assignsubmission_file/day02.ipynb": notebook(RIGHT)}
    write(tmp_path, {"all.zip": zipped(export), "roster.csv": roster})
    flags = f"--roster={tmp_path}/roster.csv", f"--report={tmp_path}/out", "--late=0.5"
    grade(tmp_path / "all.zip", *flags, "--language=zh")
    comment = table(tmp_path / "out/moodle.csv")[0]["Feedback comments"]
    assert comment.startswith("<p>See me.</p><p>Kestrel 评分：得分 0.5，满分 3。</p>")
    [page] = (tmp_path / "out/feedback").iterdir()
    assert "得分 0.5，满分 3。作业迟交，扣了 0.5 分。" in page.read_text("utf-8")


def test_an_essay_is_found_in_a_chinese_paper():
    with speaking("zh", "feedback"):
        texts = ["## 第 1 题\n\nWhy?", f"{translate(PROMPT)}\n因为缓存。", "## 第 2 题\n\nHow?"]
    [essay] = essays_in([Cell("markdown", x) for x in texts], [Question("why", "Why?", essay=True)])
    assert essay.text == "因为缓存。"
