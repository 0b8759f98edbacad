"""Write a quiz as Moodle XML, with a category for each question and its variants in it."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.dom.minidom import Document, Element

from kestrel.course.quiz.markup import between_delimiters, exported, numeral
from kestrel.course.quiz.question import Question, reworded

NODES = Document()  # it only makes them


def moodle_xml(title: str, groups: Mapping[str, Sequence[Question]]) -> bytes:
    quiz = _element("quiz")
    for name, variants in groups.items():
        path = "/".join(each.replace("/", "//") for each in (title.strip("/ "), name))
        category = _element("category", _plain("text", f"$course$/top/{path}"))
        quiz.appendChild(_element("question", category, type="category"))
        for number, each in enumerate(variants, 1):
            shown = reworded(each, lambda text: exported(text, between_delimiters))
            quiz.appendChild(_question(f"{name} {number:03}", shown))
    (document := Document()).appendChild(quiz)
    return document.toprettyxml("  ", encoding="utf-8")


def _question(name: str, asked: Question) -> Element:
    common = [
        _element("name", _plain("text", name)),
        _html("questiontext", asked.text),
        _html("generalfeedback", asked.worked),
        _plain("defaultgrade", "1"),
    ]
    if asked.options:
        settings = _plain("single", "true"), _plain("shuffleanswers", "true")
        options = (_answer(asked, each) for each in asked.options)
        return _element("question", *common, *settings, *options, type="multichoice")
    # Moodle takes the first answer that fits, so the right one comes first.
    answers = (_answer(asked, each) for each in (asked.answer, *asked.slips))
    return _element("question", *common, *answers, type="numerical")


def _answer(asked: Question, given: Any) -> Element:
    if asked.options:
        answer = _html("answer", given)
    else:
        tolerance = _plain("tolerance", numeral(abs(given) * asked.within))
        answer = _element("answer", _plain("text", numeral(given)), tolerance)
    answer.setAttribute("fraction", "100" if given == asked.answer else "0")
    answer.appendChild(_html("feedback", asked.slips.get(given, "")))
    return answer


def _html(tag: str, html: str) -> Element:
    """As CDATA: Moodle's parser drops the space between two entities, as in `&gt; &lt;`."""
    return _element(tag, _element("text", NODES.createCDATASection(html)), format="html")


def _plain(tag: str, text: str) -> Element:
    return _element(tag, NODES.createTextNode(text))


def _element(tag: str, *children: Any, **attributes: str) -> Element:
    element = NODES.createElement(tag)
    for name, value in attributes.items():
        element.setAttribute(name, value)
    for child in children:
        element.appendChild(child)
    return element
