"""Softmax in one pass."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number

Summary = tuple[float, float]


def merge_summaries(a: Summary, b: Summary) -> Summary:
    top = max(a[0], b[0])
    return top, a[1] * math.exp(a[0] - top) + b[1] * math.exp(b[0] - top)


def _check_merge_summaries(function: Any) -> str:
    for a, b, hint in [
        ((0.0, 1.0), (0.0, 2.0), "With equal tops, the totals add."),
        ((0.0, 1.0), (1.0, 1.0), "Rescale the total that has the lower top."),
        ((1.0, 1.0), (0.0, 1.0), "Either of the two may have the lower top."),
        ((1000.0, 2.0), (1001.0, 3.0), "Take exp only of differences."),
        ((-3e38, 0.0), (5.0, 2.0), "The first summary is of nothing, and changes nothing."),
    ]:
        with np.errstate(all="ignore"):
            found, right = attempt(function, a, b), merge_summaries(a, b)
        if np.shape(found) != (2,) or not np.allclose(found, right):
            said = f"For {a} and {b} it gave {brief(found)}, not ({right[0]:g}, {right[1]:.4g})."
            raise Wrong(f"{said} {hint}")
    return "Pieces of a row can now be summarised apart, in any order, and put together."


def streamed_average(tiles: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    top, total, mixed = -3e38, 0.0, 0.0
    for scores, values in tiles:
        new_top = max(top, scores.max())
        weights, shrink = np.exp(scores - new_top), np.exp(top - new_top)
        total = total * shrink + weights.sum()
        mixed = mixed * shrink + weights @ values
        top = new_top
    return mixed / total


def _check_streamed_average(function: Any) -> str:
    def tiles(scores: np.ndarray, values: np.ndarray) -> Any:
        tile = np.empty((2, 2))  # used again for each, as registers are
        for start in range(0, len(scores), 2):
            tile[:] = scores[start : start + 2], values[start : start + 2]
            yield tile[0], tile[1]

    for scores, hint in [
        ([0, 1], "Divide by the total of the weights."),
        ([1, 0, 1, 0], "Each tile is overwritten by the next, so use it before moving on."),
        ([0, 1, 3, 2], "When the top rises, shrink the weighted sum as well as the total."),
        ([1000, 1001, 1003, 1002, 990, 991], "Subtract the top before every exp."),
        ([-1000, -1001, -999, -1002], "Start the top below any score."),
    ]:
        row, values = np.array(scores, float), 10.0 * np.arange(1, len(scores) + 1)
        right = np.average(values, weights=np.exp(row - row.max()))
        with np.errstate(all="ignore"):
            found = attempt(function, tiles(row, values))
        if not (isinstance(found, float | np.number) and np.isclose(found, right)):
            raise Wrong(
                f"For scores {scores} and values {values.tolist()}, two to a tile, it gave "
                f"{brief(found)}, not {right:.5g}. {hint}"
            )
    return "One pass, and three numbers of state. This is the loop of day 21's attention."


EXERCISES = [
    Heavy("day16", "online_softmax_kernel"),
    Exercise(
        name="softmax_microseconds",
        solution=466.9,
        check=number(
            466.9,
            {
                311.3: "That is two passes, for a row that fits in registers. This one does not.",
                155.6: "That is one pass. How many does the online kernel make?",
                116.7: "Each score is four bytes.",
                1245: "That is the five separate operations. The online kernel makes fewer passes.",
            },
            "Multiply scores, bytes and passes, then divide by the bandwidth.",
            within=0.02,
        ),
        hints=("One pass is 64 x 152,000 x 4 bytes, and there are two reads and a write.",),
        explanation="3 x 64 x 152,000 x 4 bytes is 117 MB, at 250 GB/s.",
    ),
    Exercise(
        name="merge_summaries",
        solution=merge_summaries,
        check=_check_merge_summaries,
        hints=("Take the larger top. Multiply each total by exp(its own top - that one).",),
    ),
    Exercise(
        name="streamed_average",
        solution=streamed_average,
        check=_check_streamed_average,
        hints=(
            "Keep a third number beside `top` and `total`: the sum of weight times value.",
            "It was weighted against the old top too, so it shrinks by the same factor.",
        ),
    ),
]
