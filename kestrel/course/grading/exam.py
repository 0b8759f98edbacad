"""An instructor's own questions, whose answers are not public, drawn afresh for each student."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from pathlib import Path
from random import Random
from string import ascii_uppercase as LETTERS
from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong, brief, number
from kestrel.course.grading.notebook import Cell, day_of_exercise
from kestrel.course.grading.private import lenient, run_file
from kestrel.course.language.speaking import language_named
from kestrel.course.quiz.question import Question

FORMAT = 1
STAMP = re.compile(r"^# Kestrel paper, format (\d+): (\w+) (\w+)\.", re.M)


@dataclass(frozen=True)
class Stamp:
    """What a paper's notebook says of itself. It gives no answer away."""

    whose: str
    questions: str  # a digest of their wording, to notice an exam that has changed since

    def line(self) -> str:
        return f"# Kestrel paper, format {FORMAT}: {self.whose} {self.questions}. Keep this line."


def stamp_in(cells: Sequence[Cell]) -> Stamp | None:
    if not (found := STAMP.search("\n".join(cell.source for cell in cells))):
        return None
    if int(found[1]) != FORMAT:
        raise ValueError("This paper was written by a newer version of Kestrel.")
    return Stamp(found[2], found[3])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Exam:
    path: Path
    seed: int | str
    questions: Callable[[Random], Sequence[Question]]
    language: str = "en"  # of the papers' own words, and of the questions from the bank

    def draw(self, whose: str) -> list[Question]:
        try:
            drawn = list(self.questions(Random(f"{self.seed} {whose}")))
        except Exception as error:
            raise ValueError(f"questions() in {self.path} raised {error!r}.") from error
        if not drawn or not all(isinstance(each, Question) for each in drawn):
            raise ValueError(f"questions() in {self.path} must return a list of Question.")
        names = [each.name for each in drawn]
        for each in drawn:
            if not each.name.isidentifier() or iskeyword(each.name):
                raise ValueError(f"A question's name must be a Python name, not {each.name!r}.")
            if names.count(each.name) > 1 or each.name in day_of_exercise():
                raise ValueError(f"Another question or exercise is called {each.name}.")
            _require_one_kind(each)
        return drawn

    def pool(self) -> list[str]:
        """The names of the questions that turn up in many draws."""
        return [*{each.name for whose in range(200) for each in self.draw(str(whose))}]

    def stamp(self, whose: str) -> Stamp:
        """The options count in their order, since a student answers with a letter."""
        return Stamp(whose, digest([(x.name, x.text, *x.options) for x in self.draw(whose)]))

    def exercises(self, whose: str) -> dict[str, Exercise]:
        """The questions that a program marks: all but the essays."""
        return {each.name: self._exercise(each) for each in self.draw(whose) if not each.essay}

    def _exercise(self, asked: Question) -> Exercise:
        if asked.options:
            right = letter_of(asked)
            return Exercise(name=asked.name, solution=right, check=_choice(asked), hints=())
        check = number(asked.answer, asked.slips, "", asked.within)
        if asked.check:
            check = lenient(asked.check, self.path.parent)
        return Exercise(name=asked.name, solution=asked.answer, check=check, hints=())


def _require_one_kind(asked: Question) -> None:
    name, options = asked.name, asked.options
    if asked.essay and (asked.answer is not None or options or asked.check):
        raise ValueError(f"{name} is an essay, so it takes no answer, options or check.")
    if not asked.essay and asked.answer is None:
        raise ValueError(f"{name} has no answer. If it is an essay, give it `essay=True`.")
    if callable(asked.answer) and not (asked.check and asked.starter):
        raise ValueError(f"{name} asks for code, so it needs a check and a starter.")
    if not options:
        return
    if not isinstance(options, list | tuple) or not all(isinstance(x, str) for x in options):
        raise ValueError(f"The options of {name} must be a list of strings.")
    if not 2 <= len({each.strip() for each in options}) == len(options) <= len(LETTERS):
        raise ValueError(f"{name} needs from 2 to {len(LETTERS)} options, all different.")
    if not all(each in options for each in (asked.answer, *asked.slips)):
        raise ValueError(f"The answer and the slips of {name} must each be one of its options.")
    if asked.check:
        raise ValueError(f"{name} has options, so it takes no check.")


def lettered(asked: Question) -> dict[str, str]:
    return dict(zip(LETTERS, asked.options, strict=False))


def letter_of(asked: Question) -> str:
    return LETTERS[asked.options.index(asked.answer)]


def _choice(asked: Question) -> Callable[[Any], str]:
    options, right = lettered(asked), letter_of(asked)

    def check(answer: Any) -> str:
        letter = unicodedata.normalize("NFKC", str(answer)).strip().strip("(). ").upper()
        if not letter:
            raise NotImplementedError
        if letter not in options:
            last = max(options)
            raise Wrong(f"The answer is one letter from A to {last}, not {brief(answer)}.")
        if letter != right:
            raise Wrong(f"It is not {letter}. {asked.slips.get(options[letter], '')}")
        return f"It is {letter}."

    return check


def read_exam(path: Path) -> Exam:
    defined = run_file(path)
    if not isinstance(defined.get("SEED"), int | str) or not callable(defined.get("questions")):
        raise ValueError(f"{path} must define SEED, a number or a string, and questions(dice).")
    language = language_named(str(defined.get("LANGUAGE", "en")))
    return Exam(path.resolve(), defined["SEED"], defined["questions"], language)
