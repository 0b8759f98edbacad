"""An instructor's own questions, whose answers are not public, drawn afresh for each student."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from keyword import iskeyword
from pathlib import Path
from random import Random
from typing import Any

from kestrel.course.checking.exercise import Exercise, number
from kestrel.course.grading.notebook import Cell, day_of_exercise
from kestrel.course.grading.private import Check, lenient, run_file

FORMAT = 1
STAMP = re.compile(r"^# Kestrel paper, format (\d+): (\w+) (\w+)\.", re.M)


@dataclass(frozen=True)
class Question:
    """A sum, whose `answer` is a number, or code to write, whose `answer` is the instructor's."""

    name: str  # of the student's variable, function or class
    text: str  # Markdown
    answer: Any
    check: Check | None = None  # for code. It is written as a private check is
    starter: str = ""  # the cell that the student starts from. A sum needs none
    within: float = 0  # how far off a sum may be, as a share of the answer
    slips: dict[float, str] = field(default_factory=dict)  # likely wrong answers, and their causes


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
            if callable(each.answer) and not (each.check and each.starter):
                raise ValueError(f"{each.name} asks for code, so it needs a check and a starter.")
        return drawn

    def pool(self) -> list[str]:
        """The names of the questions that turn up in many draws."""
        return [*{each.name for whose in range(200) for each in self.draw(str(whose))}]

    def stamp(self, whose: str) -> Stamp:
        return Stamp(whose, digest([(each.name, each.text) for each in self.draw(whose)]))

    def exercises(self, whose: str) -> dict[str, Exercise]:
        return {each.name: self._exercise(each) for each in self.draw(whose)}

    def _exercise(self, asked: Question) -> Exercise:
        check = number(asked.answer, asked.slips, "", asked.within)
        if asked.check:
            check = lenient(asked.check, self.path.parent)
        return Exercise(name=asked.name, solution=asked.answer, check=check, hints=())


def read_exam(path: Path) -> Exam:
    defined = run_file(path)
    if not isinstance(defined.get("SEED"), int | str) or not callable(defined.get("questions")):
        raise ValueError(f"{path} must define SEED, a number or a string, and questions(dice).")
    return Exam(path.resolve(), defined["SEED"], defined["questions"])
