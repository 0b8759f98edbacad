"""The problem that ends each part of the book: no recipe, a score, and three marks to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kestrel.course.checking.exercise import Wrong
from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import PLAIN, YOURS
from kestrel.course.display.picture import Picture

MEDALS = "bronze", "silver", "gold"


@dataclass(frozen=True)
class Challenge:
    """An exercise's `check`. `score` raises Wrong for an answer that breaks the rules."""

    score: Callable[[Any], float]
    marks: tuple[float, float, float]  # bronze, silver, gold. If they fall, less is better.
    what: str  # follows the number: "sectors read"
    form: str = "{:,.0f}"
    timed: bool = False  # a time varies, so then any right answer passes, with or without a medal

    def reaches(self, score: float, mark: float) -> bool:
        return score >= mark if self.marks[2] > self.marks[0] else score <= mark

    def medals(self, score: float) -> int:
        return sum(self.reaches(score, mark) for mark in self.marks)

    def __call__(self, answer: Any) -> tuple[str, Picture]:
        score = self.score(answer)
        won = self.medals(score)
        said = f"Score: {self.form.format(score)} {self.what}. "
        said += f"That is {MEDALS[won - 1]}." if won else "It is right, but has no medal yet."
        if won < len(MEDALS):
            said += f" {MEDALS[won].capitalize()} is at {self.form.format(self.marks[won])}."
        if not won and not self.timed:
            raise Wrong(said, self.ladder(score))
        return said, self.ladder(score)

    def ladder(self, score: float) -> Picture:
        won = self.medals(score)
        d = Drawing(52, f"Marks, in {self.what}", f"{won} of the three marks are reached.")
        for i, (medal, mark) in enumerate(zip(MEDALS, self.marks, strict=True)):
            label = f"{medal}: {self.form.format(mark)}" + (", reached" if i < won else "")
            d.box(2 + 226 * i, 4, 218, 40, label, YOURS if i < won else PLAIN, dashed=i >= won)
        return d
