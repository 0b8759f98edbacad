"""Each project's rubric, and the scale of its measured row. A test holds the briefs to these."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kestrel.course.grading.notebook import Cell, code_in

HAND_IN = "HAND_IN"  # in a student's notebook: the arguments of the bench's `score`, by name


@dataclass(frozen=True)
class Scale:
    """The values of one figure that earn full, half and no marks, with straight lines between."""

    full: float
    half: float
    none: float | None  # None if this figure can cost only the upper half of the marks

    def share(self, figure: float) -> float:
        points = [(self.full, 1.0), (self.half, 0.5)]
        points += [] if self.none is None else [(self.none, 0.0)]
        figures, shares = zip(*sorted(points), strict=True)
        return float(np.interp(figure, figures, shares))


@dataclass(frozen=True)
class Rubric:
    number: int
    bench: str  # a module of `kestrel.course.labs`
    names: tuple[str, ...]  # the keys of HAND_IN. Only the first must be there
    starter: str  # what the brief's own code calls the first
    rows: dict[str, int]  # the most marks for each
    measured: str  # the row that the bench fills in
    scales: tuple[Scale, ...]  # one for each figure that the bench gives

    def marks(self, figures: Sequence[float]) -> float:
        """Of the measured row. The figure that is furthest from its goal decides."""
        shares = (scale.share(x) for scale, x in zip(self.scales, figures, strict=True))
        return round(self.rows[self.measured] * min(shares), 2)


RUBRICS = {
    each.number: each
    for each in (
        Rubric(
            1,
            "mystery",
            ("survey",),
            "survey",
            {
                "The simulated machines": 30,
                "Your machine": 20,
                "Model and prediction": 20,
                "The improvement": 15,
                "Where the model fails": 15,
            },
            "The simulated machines",
            (Scale(18, 9, 0),),  # machines solved
        ),
        Rubric(
            2,
            "heat_flow",
            ("order", "row_padding", "grid_padding"),
            "order",
            {
                "The score": 30,
                "Right answers": 15,
                "Legality": 10,
                "Counts": 20,
                "Timings": 15,
                "The account": 10,
            },
            "The score",
            (Scale(0.75, 3.5, 10),),  # cycles an update
        ),
        Rubric(
            3,
            "scoring",
            ("plan",),
            "plan",
            {"Correctness": 20, "The scores": 30, "Traffic": 20, "Resources": 15, "Judgement": 15},
            "The scores",
            (Scale(500, 750, 3400), Scale(100, 150, 3400)),  # KiB for 256 tokens, and for one
        ),
        Rubric(
            4,
            "promises",
            ("kind", "seats", "budget"),
            "Mine",
            {
                "Diagnosis": 15,
                "Correctness": 20,
                "Result": 35,
                "Other traffic": 10,
                "The model of time": 10,
                "Judgement": 10,
            },
            "Result",
            # Per cent served well at load 1 and at load 1.25, and the longest wait in seconds.
            (Scale(85, 65, 50), Scale(65, 15, None), Scale(60, 180, None)),
        ),
        Rubric(
            5,
            "tutor_memory",
            ("kind",),
            "Mine",
            {"Measurements": 15, "Result": 35, "Store": 25, "The real model": 15, "Tenants": 10},
            "Result",
            (Scale(23.5, 27, 29),),  # the cost of a request
        ),
    )
}


def projects_in(cells: Sequence[Cell]) -> list[int]:
    """Those whose bench the cells import."""
    imports = re.findall(r"kestrel\.course\.labs(?:\.\w+| import (?:\([^)]*|.*))", code_in(cells))
    words = set(re.findall(r"\w+", " ".join(imports)))
    return [number for number, rubric in RUBRICS.items() if rubric.bench in words]
