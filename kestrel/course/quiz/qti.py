"""Write a quiz for Canvas, as QTI 1.2. text2qti makes the zip, from its own text format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import ceil
from string import ascii_lowercase

from text2qti.config import Config
from text2qti.markdown import Markdown
from text2qti.qti import QTI
from text2qti.quiz import Quiz

from kestrel.course.language.speaking import translate
from kestrel.course.quiz.markup import exported, numeral
from kestrel.course.quiz.question import Question, reworded

STEP = 0.0001  # text2qti writes four decimal places, as Canvas keeps them
# text2qti passes a line of HTML through, but would take these for maths, code or the line's end.
ENTITIES = {ord(each): f"&#{ord(each)};" for each in "$`\\\n"}


def qti_zip(title: str, groups: Mapping[str, Sequence[Question]]) -> bytes:
    """A question group for each question. A student gets one of its variants."""
    lines = [f"Quiz title: {title}", "Shuffle answers: true"]
    for name, variants in groups.items():
        lines += "GROUP", "pick: 1", "points per question: 1"
        for number, each in enumerate(variants, 1):
            shown = reworded(each, lambda text: exported(text, _equation))
            lines += _question(f"{name} {number:03}", shown)
        lines.append("END_GROUP")
    return QTI(Quiz("\n".join(lines), config=Config())).zip_bytes()


def _question(name: str, asked: Question) -> Iterator[str]:
    yield f"Title: {name}"
    # Two variants may differ only in their options, and text2qti tells them apart by their text.
    yield "1. " + _line(f'<div data-variant="{name}">{asked.text}</div>')
    yield "... " + _line(asked.worked)
    for letter, option in zip(ascii_lowercase, asked.options, strict=False):
        yield f"{'*' * (option == asked.answer)}{letter}) {_line(option)}"
        if option in asked.slips:
            yield "... " + _line(asked.slips[option])
    if not asked.options:
        # Canvas gives full marks for every number that a sum lists. So slips cannot be listed.
        if asked.slips:
            yield "- " + _line("".join(_slip(*each) for each in asked.slips.items()))
        yield f"= {_accepted(asked)}"


def _slip(value: float, why: str) -> str:
    lead = exported(translate(f"If you answered {numeral(round(value, 4))}:"), _equation)
    return f"{lead}<blockquote>{why}</blockquote>"


def _accepted(asked: Question) -> str:
    if asked.answer == 0:  # text2qti refuses a bound that is nearer to 0
        return f"[-{STEP}, {STEP}]"
    margin = ceil(round(abs(asked.answer) * asked.within / STEP, 6)) * STEP
    return f"{numeral(asked.answer)} +- {margin:.4f}"


def _line(html: str) -> str:
    return f"<div>{html.translate(ENTITIES)}</div>"


@cache
def _equation(tex: str, display: bool) -> str:
    """As Canvas's own equation editor writes one."""
    image = Markdown(Config()).latex_to_canvas_img(" ".join(tex.split()))
    return f"<p>{image}</p>" if display else image
