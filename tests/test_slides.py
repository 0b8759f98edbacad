"""What the chapters' decks hold. tests/site/test_slides.py uses the built ones in a browser."""

import copy
import re
from functools import cache

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_output

from kestrel.course.display.picture import Picture, svg, table
from kestrel.course.display.source import listing
from kestrel.course.display.stepper import stepper
from kestrel.course.manifest import CHAPTERS, DAYS
from tools.book.slides import page
from tools.book.slides.exhibits import MOST_ROWS, exhibits
from tools.book.slides.outline import outline
from tools.book.slides.text import blocks, plain, sentences, words

each_day = pytest.mark.parametrize("day", DAYS)
CHINESE_STOPS = {".": "。", "?": "？", "!": "！"}


@cache
def chapter(day):
    return nbformat.read(CHAPTERS / DAYS[day].notebook, as_version=4)


@cache
def deck(day):
    return outline(DAYS[day], chapter(day), chapter(day))


def on_screen(slide):
    return slide.heading + slide.above + slide.body + slide.below


def cell_that_shows(kind, content):
    return new_code_cell(outputs=[new_output("display_data", {kind: content})])


@each_day
def test_a_chapter_says_what_its_lecture_needs(day):
    lecture, cells = chapter(day).metadata.lecture, chapter(day).cells
    assert len(lecture.objectives) == 3 and lecture.answer
    assert 2 <= len(set(lecture.options)) == len(lecture.options) <= 4
    assert lecture.right in range(len(lecture.options))
    [vote], [answer] = (
        [at for at, cell in enumerate(cells) if tag in cell.metadata.get("tags", [])]
        for tag in ("vote", "vote-answer")
    )
    assert vote < answer


@each_day
def test_a_deck_has_its_parts_once_each_and_in_order(day):
    parts = ["title", "objectives", "vote", "verdict", "summary", "homework"]
    slides = deck(day)
    assert [slide.kind for slide in slides if slide.kind in parts] == parts
    assert plain(slides[0].body) == DAYS[day].heading
    end = [slide.kind for slide in slides].index("homework") + 1
    assert [slide.is_further for slide in slides] == [at >= end for at in range(len(slides))]
    assert max(words(on_screen(slide)) for slide in slides) <= 140


@each_day
def test_a_deck_gives_away_no_answer(day):
    before = deck(day)[: [slide.kind for slide in deck(day)].index("verdict")]
    answer = next(blocks(chapter(day).metadata.lecture.answer)).inside
    assert not any(answer in on_screen(slide) for slide in before)
    everything = "".join(on_screen(slide) + "".join(slide.notes) for slide in deck(day))
    for cell in chapter(day).cells:
        for folded in re.findall(r"</summary>(.*?)</details>", cell.source, re.S):
            assert not any(block.html in everything for block in blocks(folded))
    assert "NotImplementedError" not in everything


def test_the_notes_give_times_that_add_up(monkeypatch):
    monkeypatch.setattr(page, "_script", str)  # these three need Node.js
    monkeypatch.setattr(page, "_style", str)
    monkeypatch.setattr(page, "drawn", lambda tex, *rest: (tex, ""))
    html = page.deck(deck(24), "zh_CN")
    assert '<html lang="zh-CN">' in html
    clock = r"(\d+):(\d\d)"
    now = 0
    for found in re.findall(rf"Take {clock}\. Move on at {clock} of {clock}", html):
        takes, end, total = (60 * int(found[at]) + int(found[at + 1]) for at in (0, 2, 4))
        assert end == (now := now + takes)
    assert now == total > 0


def test_a_chapter_with_no_vote_is_told_what_to_add():
    notebook = copy.deepcopy(chapter(24))
    for cell in notebook.cells:
        cell.metadata.tags = [tag for tag in cell.metadata.get("tags", []) if tag != "vote"]
    with pytest.raises(ValueError, match="question in bold `vote`"):
        outline(DAYS[24], notebook, notebook)


@pytest.mark.parametrize(
    "expected",
    [
        ["It takes 1.5 s.", "<strong>Why? Guess.</strong>", "Call <code>a. b</code> (once. Only)."],
        ["它叫<em>指纹</em>。", "<strong>为什么？猜一猜。</strong>", "试试（一次。就够了）！"],
    ],
)
def test_a_paragraph_is_cut_into_sentences(expected):
    assert sentences(" ".join(expected)) == expected


def translated(text):
    """No English word is left. Marks and formulas stay, and the stops are Chinese."""
    kept = r"(`[^`]*`|\$\$.*?\$\$|\$[^$]*\$|<[^>]*>|\]\([^)]*\)|^ *\d+\. )"
    pieces = re.split(kept, text, flags=re.S | re.M)
    for at in range(0, len(pieces), 2):
        piece = re.sub(r"[A-Za-z]+", "字", pieces[at])
        pieces[at] = re.sub(r"([.?!])(?: |(?=\*|\n|$))", lambda x: CHINESE_STOPS[x[1]], piece)
    return "".join(pieces)


@pytest.mark.parametrize("day", [1, 15, 22, 24])
def test_a_translated_chapter_gives_the_same_deck_in_its_own_words(day):
    shown = copy.deepcopy(chapter(day))
    for cell in shown.cells:
        if cell.cell_type == "markdown":
            cell.source = translated(cell.source)
    lecture = shown.metadata.lecture
    lecture.answer = translated(lecture.answer)
    for key in ("objectives", "options"):
        lecture[key] = [translated(text) for text in lecture[key]]
    slides = outline(DAYS[day], chapter(day), shown)
    assert [(x.kind, x.time) for x in slides] == [(x.kind, x.time) for x in deck(day)]
    for slide in slides[1:]:
        prose = slide.above + slide.below + ("" if slide.kind == "code" else slide.body)
        prose = re.sub(r'<code>.*?</code>|<(\w+) class="math.*?</\1>', "", prose, flags=re.S)
        assert not re.search("[a-z]{2}", plain(prose))


def test_each_kind_of_output_gets_its_kind_of_slide():
    picture = Picture("A dot", svg(680, 200, "A dot", "<circle/>"))
    fuller = Picture("Dots", svg(680, 200, "Dots", "<circle/><circle/>"))
    steps = stepper([(picture, "One."), (fuller, "Two."), (picture, "Three.")])
    cells = [
        cell_that_shows("text/html", x._repr_html_()) for x in (picture, table("ab", ["12"]), steps)
    ]
    [figure], [rows], [stepping] = map(exhibits, cells)
    assert (figure.kind, rows.kind, stepping.kind) == ("figure", "table", "steps")
    classes = re.findall(r'<div class="(step.*?)"', stepping.body)
    assert classes == ["step", "step fragment on-paper", "step fragment"]


def test_a_long_listing_is_cut_and_a_folded_one_is_left_out():
    lines = [f"x{number} = {number}" for number in range(2 * MOST_ROWS + 1)]
    slides = exhibits(cell_that_shows("text/markdown", "\n".join(["````python", *lines, "````"])))
    assert len(slides) == 3
    assert plain("".join(slide.body for slide in slides)).splitlines() == lines
    assert exhibits(cell_that_shows("text/markdown", listing(svg)))
    assert not exhibits(
        cell_that_shows("text/markdown", f"<details>\n\n{listing(svg)}\n\n</details>")
    )
