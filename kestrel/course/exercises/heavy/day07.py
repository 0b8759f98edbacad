"""Interchange."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.checking.extract import plain
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.locality.tracing import Trace, trace
from kestrel.lessons.loops.interchange import interchanged_product

SMALL = Level("small", 256, ways=16, line=16)  # 16 lines of 4 floats


def traced(loop: Any, *arguments: Any, given: str) -> Trace:
    """Run the reader's loop in Python, where a bad index is an error and not a crash."""
    try:
        return trace(loop, *arguments)
    except NotImplementedError as error:  # what a function of the vector type raises in Python
        raise Wrong(
            "The check traces your loops in Python, so leave out the vector type."
        ) from error
    except Exception as error:
        name = getattr(plain(loop), "__name__", "it")
        raise Wrong(f"With {given}, {name} raised {type(error).__name__}: {error}") from error


def traced_product(product: Any, shape: tuple[int, int, int], *more: int, advice: str) -> Trace:
    """Check c += a @ b, on small whole numbers, whose sum is the same in any order."""
    rows, depth, columns = shape
    random = np.random.default_rng(0)
    a, b, c = (
        random.integers(1, 9, size).astype(np.float32)
        for size in [(rows, depth), (depth, columns), (rows, columns)]
    )
    given = f"a {rows} x {depth}, b {depth} x {columns}" + "".join(f" and tile {n}" for n in more)
    right = c + a @ b
    accesses = traced(product, a, b, c, *more, given=given)
    if not np.array_equal(c, right):
        i, j = np.argwhere(c != right)[0]
        cause = "Add to c, with +=." if np.array_equal(c, a @ b) else advice
        raise Wrong(f"With {given}, c[{i}, {j}] is {c[i, j]:g}, not {right[i, j]:g}. {cause}")
    if len(accesses) < rows * depth * columns:
        raise Wrong("The answer is right, but NumPy ran the loops. Write them out, without `@`.")
    return accesses


def require_no_copy(accesses: Trace) -> None:
    """The tracer cannot see an array that the loop makes, nor so its misses."""
    b = list(accesses.arrays.values())[1]
    if np.isin(accesses.addresses, b).sum() < 2 * b.size:
        raise Wrong("It works on a copy of b, whose misses cannot be counted. Read b itself.")


def _check_order(product: Any) -> str:
    advice = "i counts the rows of c, j its columns, and k the columns of a."
    for shape in [(1, 1, 1), (2, 2, 2), (2, 3, 4), (4, 3, 2)]:
        traced_product(product, shape, advice=advice)
    n = 20
    accesses = traced_product(product, (n, n, n), advice=advice)
    rate = simulate(accesses, [SMALL])[SMALL.name].misses / n**3
    said = f"In a cache of 16 lines of 4 floats, it misses {rate:.2f} times a step."
    if rate > 0.6:
        walks = "two matrices" if rate > 1.6 else "one matrix"
        raise Wrong(f"The answer is right. {said} Its innermost loop walks down {walks}.")
    require_no_copy(accesses)
    return f"{said} No order does much better."


EXERCISES = [
    Exercise(
        name="best_order_product",
        solution=interchanged_product,
        check=_check_order,
        hints=(
            "Which of `i`, `j` and `k` is never the *first* index of a matrix?",
            "That one goes innermost. The other two can go either way round.",
        ),
    ),
]
