"""Count a traced loop's passes over its rows. Nothing here is compiled."""

from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.day07 import traced
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.locality.tracing import Trace
from kestrel.lessons.loops.arrays import aligned, noise

SMALL = Level("small", 2048, ways=32)  # room for a few rows of 48 floats, and not for 32 of them
OLD = 7.0  # in `out` before a call: the engine uses its buffers again without clearing them


@numba.njit
def scale_to_peak(x: ndarray, out: ndarray) -> None:
    """out = x / abs(x).max(axis=1, keepdims=True)"""
    rows, width = x.shape
    for row in range(rows):
        peak = np.float32(0)
        for i in range(width):
            peak = max(peak, abs(x[row, i]))
        for i in range(width):
            out[row, i] = x[row, i] / peak


def stale(rows: int, width: int) -> ndarray:
    out = aligned(rows, width)
    out[:] = OLD
    return out


def compare(found: ndarray, right: ndarray, name: str, given: str, advice: str) -> None:
    if wrong := np.argwhere(~np.isclose(found, right, rtol=1e-4, atol=1e-6)).tolist():
        row, i = wrong[0]
        if np.allclose(found, right + OLD):
            advice = f"It adds to the old values in {name}. Replace them."
        said = f"{name}[{row}, {i}] is {found[row, i]:.5g}, not {right[row, i]:.5g}"
        raise Wrong(f"With {given}, {said}. {advice}")


def fetched_once(accesses: Trace, advice: str) -> str:
    counts = simulate(accesses, [SMALL])[SMALL.name]
    least = sum(places.size for places in accesses.arrays.values()) * 4
    said = f"It fetches {counts.bytes_fetched / least:.2f} times the size of its arrays"
    if counts.bytes_fetched > 1.1 * least:
        raise Wrong(f"The answer is right. {said}, and once is enough. {advice}")
    return f"It is right. {said}."


def require_no_scratch(loop: Any, *arguments: Any) -> None:
    """The tracer cannot see an array that the loop makes, so whole passes could hide in one.

    Such a loop reads the last row of its input before it has written the first row of `out`.
    """
    accesses = traced(loop, *arguments, given="many rows")
    source, *_, out = accesses.arrays.values()
    reads, writes = (np.isin(accesses.addresses, row).argmax() for row in (source[-1], out[0]))
    ends = (
        np.isin(accesses.addresses, source[0]).argmax(),
        np.isin(accesses.addresses, out[-1]).argmax(),
    )
    if reads < writes and ends[0] < ends[1]:  # whether the rows are taken upwards or downwards
        raise Wrong(
            "The answer is right, but it reads every row before it writes one, so it keeps them in "
            "an array of its own. That is one more pass. Finish a row before you start the next."
        )


def _check_peak(scale: Any) -> str:
    cases = [
        (np.array([[1, 4, 2]], np.float32), "Find the peak of the whole row before you divide."),
        (np.array([[1, -4, 2]], np.float32), "The peak is the largest `abs`."),
        (np.array([[0.25, 0.125]], np.float32), "A peak may be tiny. Start it at 0."),
        (np.array([[8, 4], [1, 2]], np.float32), "Start the peak afresh for each row."),
        (noise(32, 48), ""),
    ]
    for x, advice in cases:
        given = f"x = {x.tolist()}" if x.size < 8 else "x 32 x 48"
        accesses = traced(scale, x.copy(), out := stale(*x.shape), given=given)
        compare(out, x / abs(x).max(axis=1, keepdims=True), "out", given, advice)
    said = fetched_once(accesses, "Finish a row before you start the next.")
    require_no_scratch(scale, x, out)
    return said


EXERCISES = [
    Exercise(
        name="scale_to_peak",
        solution=scale_to_peak,
        check=_check_peak,
        hints=("It has the shape of `centre_rows`. Keep a running `max` in place of the total.",),
    ),
]
