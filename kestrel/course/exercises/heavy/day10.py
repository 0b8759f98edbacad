"""Fusion and distribution."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong, brief
from kestrel.course.exercises.heavy.day07 import traced
from kestrel.course.exercises.heavy.day09 import require_numba
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.locality.tracing import Trace
from kestrel.lessons.loops.arrays import aligned, noise
from kestrel.lessons.loops.fusion import fused_rms_norm, fused_swiglu, numpy_rms_norm, numpy_swiglu

SMALL = Level("small", 2048, ways=32)  # room for a few rows of 48 floats, and not for 32 of them


EPS = 0.25  # large, so that leaving it out shows


def _compare(found: np.ndarray, right: np.ndarray, name: str, given: str, advice: str) -> None:
    if wrong := np.argwhere(~np.isclose(found, right, rtol=1e-4, atol=1e-6)).tolist():
        row, i = wrong[0]
        said = f"{name}[{row}, {i}] is {found[row, i]:.5g}, not {right[row, i]:.5g}"
        raise Wrong(f"With {given}, {said}. {advice}")


def _fetched_once(accesses: Trace, advice: str) -> str:
    counts = simulate(accesses, [SMALL])[SMALL.name]
    least = sum(places.size for places in accesses.arrays.values()) * 4
    said = f"It fetches {counts.bytes_fetched / least:.2f} times the size of its arrays"
    if counts.bytes_fetched > 1.1 * least:
        raise Wrong(f"The answer is right. {said}, and once is enough. {advice}")
    return f"{said}, and the engine can now run it."


def _norm_case(norm: Any, rows: int, width: int, adding: bool, compiled: bool = False) -> Any:
    x, add, scale = (noise(*shape, seed=i) for i, shape in enumerate(_shapes(rows, width)))
    out, right_x, right = aligned(rows, width), x.copy(), aligned(rows, width)
    numpy_rms_norm(right_x, add * adding, scale, EPS, right)
    given = f"x {rows} x {width}, eps {EPS}, and {'an' if adding else 'no'} `add`"
    arguments = x, add if adding else None, scale, EPS, out
    accesses = norm(*arguments) if compiled else traced(norm, *arguments, given=given)
    _compare(x, right_x, "x", given, "The sum must be stored in x: the next layer needs it.")
    advice = "Each row has its own mean square, and eps goes inside the root."
    _compare(out, right, "out", given, advice)
    return accesses


def _shapes(rows: int, width: int) -> list[tuple[int, ...]]:
    return [(rows, width), (rows, width), (width,)]


def _check_norm(norm: Any) -> str:
    for rows, width in [(1, 1), (1, 3), (2, 3), (3, 19)]:
        for adding in (True, False):
            _norm_case(norm, rows, width, adding)
    said = _fetched_once(_norm_case(norm, 32, 48, True), "Finish a row before you start the next.")
    require_numba(norm)
    for adding in (True, False):
        _norm_case(norm, 3, 19, adding, compiled=True)
    return said


def _swiglu_case(swiglu: Any, gate_up: np.ndarray, advice: str, compiled: bool = False) -> Any:
    rows, width = len(gate_up), gate_up.shape[1] // 2
    out, right, before = aligned(rows, width), aligned(rows, width), gate_up.copy()
    with np.errstate(over="ignore"):
        numpy_swiglu(gate_up, right)
    given = f"gate_up = {brief(gate_up)}" if gate_up.size < 8 else f"out {rows} x {width}"
    accesses = swiglu(gate_up, out) if compiled else traced(swiglu, gate_up, out, given=given)
    _compare(out, right, "out", given, advice)
    _compare(gate_up, before, "gate_up", given, "Write only to out.")
    return accesses


def _check_swiglu(swiglu: Any) -> str:
    advice = "The gates are the left half of each row, and the ups the right half."
    for rows, width in [(1, 1), (1, 2), (3, 19), (32, 48)]:
        accesses = _swiglu_case(swiglu, 4 * noise(rows, 2 * width), advice)
    said = _fetched_once(accesses, "Work out each element in one go.")
    require_numba(swiglu)
    extreme = np.array([[1000, -1000, 1, 1]], np.float32)
    _swiglu_case(swiglu, extreme, "Infinity over infinity is NaN: use e to the -gate.", True)
    return said


EXERCISES = [
    Exercise(
        name="fused_rms_norm",
        solution=fused_rms_norm,
        check=_check_norm,
        fit=lambda kernel: {"kernels.rms_norm": kernel},
        hints=(
            "One loop over the rows, with two loops inside it, one after the other.",
            "The first adds, and sums the squares. Start that sum afresh for each row.",
            "Between them, `factor = 1 / np.sqrt(squares / width + eps)`.",
        ),
    ),
    Exercise(
        name="fused_swiglu",
        solution=fused_swiglu,
        check=_check_swiglu,
        fit=lambda kernel: {"kernels.swiglu": kernel},
        hints=("`out[row, i]` comes from `gate_up[row, i]` and `gate_up[row, width + i]`.",),
    ),
]
