"""Write a quiz as Moodle XML, with a category for each question and its variants in it."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kestrel.course.quiz.markup import between_delimiters, exported, numeral
from kestrel.course.quiz.question import Question, reworded


def moodle_xml(title: str, groups: Mapping[str, Sequence[Question]]) -> bytes:
    quiz = Element("quiz")
    for name, variants in groups.items():
        path = "/".join(each.replace("/", "//") for each in (title.strip("/ "), name))
        _text(SubElement(quiz, "question", type="category"), "category", f"$course$/top/{path}")
        for number, each in enumerate(variants, 1):
            shown = reworded(each, lambda text: exported(text, between_delimiters))
            quiz.append(_question(f"{name} {number:03}", shown))
    indent(quiz)
    return tostring(quiz, "utf-8", xml_declaration=True)


def _question(name: str, asked: Question) -> Element:
    question = Element("question", type="multichoice" if asked.options else "numerical")
    _text(question, "name", name)
    _text(question, "questiontext", asked.text, format="html")
    _text(question, "generalfeedback", asked.worked, format="html")
    SubElement(question, "defaultgrade").text = "1"
    if asked.options:
        SubElement(question, "single").text = "true"
        SubElement(question, "shuffleanswers").text = "true"
    # Of a sum's answers, Moodle takes the first that fits. So the right one comes first.
    choices: Sequence[Any] = asked.options or [asked.answer, *asked.slips]
    for given in choices:
        fraction = "100" if given == asked.answer else "0"
        if asked.options:
            answer = _text(question, "answer", given, fraction=fraction, format="html")
        else:
            answer = _text(question, "answer", numeral(given), fraction=fraction)
            SubElement(answer, "tolerance").text = numeral(abs(given) * asked.within)
        _text(answer, "feedback", asked.slips.get(given, ""), format="html")
    return question


def _text(parent: Element, tag: str, text: str, **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    SubElement(element, "text").text = text
    return element
