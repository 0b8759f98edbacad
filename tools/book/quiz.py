"""End each day with "Test yourself". One variant of a question is on the page, more in a file."""

import json
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from docutils import nodes
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from kestrel.course.language.speaking import translate
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of
from kestrel.course.quiz.markup import numeral, parser
from kestrel.course.quiz.question import Generator, Question, reworded
from kestrel.course.quiz.translating import translated
from kestrel.course.quiz.variants import for_practice
from tools.book.maths import Glyphs, formula
from tools.book.places import day_of

FOLDER = "_static/quiz"
BEFORE_THE_CONTENTS = 350  # headings are translated at priority 400, and listed at 500
TITLE = "Test yourself"
OPENING = "Try these without looking back. They are for practice, and nothing is recorded."
NUMBERED = "Question {number}"
CHOOSE = "Choose one"
WORKED = "Worked answer"
ANSWER_IS = "The answer is {answer}."
ANSWER_IS_ABOUT = "The answer is about {answer}."
OPTION_IS = "The right option is {answer}."


def _listing(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    return _highlighted(tokens[index].content, tokens[index].info.strip() or "text")


@cache
def _highlighted(code: str, language: str) -> str:
    """Not in a `div.highlight`, which would get a button that copies it."""
    spans = highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    return f'<pre class="highlight">{spans}</pre>'


MARKDOWN = parser(formula)
MARKDOWN.add_render_rule("fence", _listing)
# A wide table scrolls, so a keyboard must be able to reach it.
MARKDOWN.add_render_rule("table_open", lambda *_: '<table tabindex="0">')


def _said(text: str) -> str:
    return escape(translate(text))


def _stated(asked: Question) -> str:
    if asked.options:
        return OPTION_IS.format(answer=ascii_uppercase[asked.options.index(asked.answer)])
    if asked.within:
        return ANSWER_IS_ABOUT.format(answer=f"{float(f'{asked.answer:.4g}'):,.15g}")
    return ANSWER_IS.format(answer=f"{asked.answer:,.15g}")


def _variant(drawn: Question) -> str:
    """As `web/src/quiz.ts` reads it. An option's value is its place in the list."""
    asked = reworded(translated(drawn), MARKDOWN.render)
    values = {option: number for number, option in enumerate(asked.options)}
    answer = values.get(asked.answer, asked.answer)
    options = "".join(
        f'<label><input type="radio" name="{asked.name}" value="{number}">'
        f"<b>{ascii_uppercase[number]}.</b><div>{option}</div></label>"
        for option, number in values.items()
    )
    slips = "".join(
        f'<template data-slip="{numeral(values.get(slip, slip))}">{why}</template>'
        for slip, why in asked.slips.items()
    )
    choices = options and f'<div role="radiogroup" aria-label="{_said(CHOOSE)}">{options}</div>'
    return (
        f'<div class="quiz-asked" data-answer="{numeral(answer)}" data-within="{asked.within}">'
        f"{asked.text}{choices}{slips}</div>"
        f'<details class="answer"><summary>{_said(WORKED)}</summary>'
        f"<p><b>{_said(_stated(asked))}</b></p>{asked.worked}</details>"
    )


def _question(number: int, generator: Generator, site: Path) -> str:
    name = generator.__name__
    glyphs = Glyphs(f"{name}-glyph")
    first, *others = map(_variant, for_practice(generator))
    first, outlines = glyphs.referred_to(first), glyphs.new_outlines()
    more = {"variants": list(map(glyphs.referred_to, others)), "glyphs": glyphs.new_outlines()}
    (path := site / FOLDER / f"{name}.json").parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(more, ensure_ascii=False), "utf-8")
    title = _said(NUMBERED.format(number=number))
    return (
        f'<div class="quiz" role="group" aria-label="{title}" data-more="../{FOLDER}/{name}.json">'
        f'<p class="quiz-title">{title}</p>{first}{outlines}</div>'
    )


def add_quiz(app: Any, page: nodes.document) -> None:
    if (day := day_of(app.env.docname)) and day.number in QUIZ_DAYS:
        html = f'<p class="quiz-opening">{_said(OPENING)}</p>'
        for number, generator in enumerate(generators_of(day.number), 1):
            html += _question(number, generator, Path(app.outdir))
        section = nodes.section("", nodes.title("", TITLE), ids=["test-yourself"])
        section += nodes.raw("", html, format="html")
        page.next_node(nodes.section).append(section)


def setup(app: Any) -> None:
    app.add_css_file("quiz.css")
    app.connect("doctree-read", add_quiz, priority=BEFORE_THE_CONTENTS)
