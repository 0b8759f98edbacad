"""A question, as one student gets it. An instructor's own and the bank's are alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any


@dataclass(frozen=True)
class Question:
    """A sum, a multiple choice, code to write, or an essay. Every text is Markdown."""

    name: str  # of the student's variable, function or class
    text: str
    answer: Any = None  # a number, one of `options`, or the instructor's code. An essay has none
    check: Callable[[Any], Any] | None = None  # for code. It is written as a private check is
    starter: str = ""  # the cell that the student starts from. Only code needs one
    within: float = 0  # how far off a sum may be, as a share of the answer
    slips: Mapping[Any, str] = field(default_factory=dict)  # likely wrong answers, and their causes
    options: Sequence[str] = ()  # of a multiple choice, in the order in which they are shown
    worked: str = ""  # how to get the answer, or what a good essay says
    essay: bool = False  # a person marks it


Generator = Callable[[Random], Question]


def reworded(asked: Question, reword: Callable[[str], str]) -> Question:
    """A sum or a choice, with each of its texts passed through `reword`."""
    options = {each: reword(each) for each in asked.options}
    return replace(
        asked,
        text=reword(asked.text),
        answer=options.get(asked.answer, asked.answer),
        slips={options.get(slip, slip): reword(why) for slip, why in asked.slips.items()},
        options=list(options.values()),
        worked=reword(asked.worked),
    )


def sum_of(
    name: str,
    text: str,
    answer: float,
    slips: Mapping[float, str],
    worked: str,
    within: float = 0,
) -> Question:
    """With some numbers, a slip gives the right answer. It is then no slip."""
    wrong = {slip: why for slip, why in slips.items() if abs(slip - answer) > within * abs(answer)}
    return Question(name, text, answer, within=within, slips=wrong, worked=worked)


def choice_of(
    dice: Random, name: str, text: str, answer: str, slips: Mapping[str, str], worked: str
) -> Question:
    """The options are the answer and the slips, shuffled."""
    wrong = {slip: why for slip, why in slips.items() if slip != answer}
    options = dice.sample([answer, *wrong], len(wrong) + 1)
    return Question(name, text, answer, slips=wrong, options=options, worked=worked)
