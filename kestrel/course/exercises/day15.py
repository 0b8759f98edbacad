"""Constant and texture memory."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number
from kestrel.lessons.gpu.texture import sample

IMAGE = np.array([[0.0, 10, 40], [100, 130, 200]])


def _check_texture_sample(function: Any) -> str:
    for x, y, hint in [
        (0.5, 0.5, "A pixel's centre is at half past: subtract 0.5 first."),
        (1.5, 0.5, "x picks the column, and y the row."),
        (0.75, 0.5, "The nearer pixel gets the larger weight."),
        (0.5, 1.25, "Blend down as well as across."),
        (1.75, 0.75, "Blend across in two rows, then blend those two results."),
        (0.25, 0.5, "Clamp: left of the first centre, the first pixel stands."),
        (2.5, 1.5, "Clamp: the last pixel has no neighbour."),
        (9.0, -3.0, "Clamp both coordinates."),
    ]:
        found, right = attempt(function, IMAGE.copy(), x, y), sample(IMAGE, x, y)
        if not (isinstance(found, int | float | np.number) and abs(found - right) < 1e-4):
            said = f"For {IMAGE.tolist()} at ({x}, {y}) it gave {brief(found)}, not {right:g}."
            raise Wrong(f"{said} {hint}")
    return "Centres, blends and edges are right. A texture unit does all that in one instruction."


EXERCISES = [
    Heavy("day15", "constant_filter"),
    Exercise(
        name="texture_sample",
        solution=sample,
        check=_check_texture_sample,
        hints=(
            "Subtract 0.5, and clip to between 0 and the last pixel. The whole part is then the "
            "left or top neighbour, and the fraction is the weight of the other.",
            "The right-hand neighbour is `min(left + 1, width - 1)`.",
        ),
    ),
    Exercise(
        name="constant_turns",
        solution=45,
        check=number(
            45,
            {
                10: "The scale's index is the same for only four lanes in a row.",
                288: "Lanes that ask for the same address share a turn.",
                25: "Four lanes share each scale, so how many different scales does a warp read?",
                9: "There are five steps.",
            },
            "Count the different addresses in each read, and add up over the five steps.",
        ),
        hints=("`i // 4` takes eight values in a warp. `k` takes one.",),
        explanation="Each step takes one turn for `taps[k]` and eight for the scales: 5 x 9.",
    ),
]
