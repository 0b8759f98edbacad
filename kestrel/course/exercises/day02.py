"""Lines and locality."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong, agrees, number
from kestrel.lessons.locality.lines import count_lines


def lines_touched(start: int, stride: int, count: int, itemsize: int) -> int:
    lines: set[int] = set()
    for i in range(count):
        address = start + i * stride
        lines.update(range(address // 64, (address + itemsize - 1) // 64 + 1))
    return len(lines)


def _counted(start: int, stride: int, count: int, itemsize: int) -> int:
    return count_lines(start + stride * np.arange(count), itemsize)


def _check_lines(function: Any) -> str:
    groups = {
        "The byte at an address is in line address // 64. Count each line once.": [
            (0, 8, 1, 8), (0, 8, 2, 8), (0, 8, 9, 8), (0, 64, 3, 8), (0, 24, 10, 8), (0, 8, 0, 8),
        ],
        "A long stride jumps over some lines altogether.": [(0, 128, 2, 8), (0, 200, 9, 4)],
        "The walk need not start at the start of a line.": [(56, 8, 2, 8), (120, -8, 9, 8)],
        "An element's last byte is at address + itemsize - 1, perhaps in a later line.": [
            (60, 8, 1, 8), (56, 8, 1, 8), (63, 2, 1, 2), (48, 128, 3, 24), (0, 512, 2, 200),
        ],
    }  # fmt: skip
    total = sum(agrees(function, _counted, cases, hint) for hint, cases in groups.items())
    return f"Right on all {total} walks, even those whose elements straddle lines."


def row_major_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length
    return tuple(reversed(strides))


def _check_strides(function: Any) -> str:
    def numpys(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
        return np.empty(shape, f"f{itemsize}").strides

    cases = [((5,), 4), ((3, 5), 4), ((2, 3, 5), 8), ((3, 7, 16, 64), 2)]
    hint = "A step along an axis skips, in bytes, one whole copy of the axes to its right."
    count = agrees(function, numpys, cases, hint)
    vast = (2, 1 << 27, 1 << 27), 8  # 256 PiB
    try:
        agrees(function, row_major_strides, [vast], hint)
    except Wrong as wrong:
        raise Wrong(f"{wrong}\nNo machine can hold this array. Use arithmetic alone.") from wrong
    return f"The same as NumPy's for {count} shapes, and right for one too large to make."


EXERCISES = [
    Exercise(
        name="lines_touched",
        solution=lines_touched,
        check=_check_lines,
        ours=(count_lines,),
        hints=(
            "Element `i` starts at `start + i * stride`. Gather line numbers in a `set`.",
            "An element covers the lines from `address // 64` to `(address + itemsize - 1) // 64`.",
        ),
    ),
    Exercise(
        name="column_bytes",
        solution=64_000,
        check=number(
            64_000,
            {
                4000: "That is the bytes wanted. Each comes in a line of its own.",
                1000: "That is the number of lines. How many bytes is that?",
                400_000: "That is the whole matrix. A row is 400 bytes: is all of it fetched?",
            },
            "Find the stride between rows, and compare it with a line.",
        ),
        hints=("Rows are 400 bytes apart, so no two elements of a column share a line.",),
        explanation="1,000 lines of 64 bytes, for 4,000 bytes wanted: sixteen times too much.",
    ),
    Exercise(
        name="row_major_strides",
        solution=row_major_strides,
        check=_check_strides,
        hints=("The last stride is `itemsize`. Work leftwards, multiplying by each length.",),
    ),
]
