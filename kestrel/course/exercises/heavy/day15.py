"""Constant and texture memory."""

from typing import Any

import torch

from kestrel.course.checking.exercise import Exercise
from kestrel.course.exercises.heavy.kernel_checks import NO_TRITON, compiled, digits, traced
from kestrel.lessons.gpu.filters import filter_kernel
from kestrel.lessons.gpu.toolkit import triton


def _check_constant_filter(kernel: Any) -> str:
    for count, taps, tile in [
        (32, (2.0,), 32),
        (32, (1.0, 10.0), 32),
        (20, (1.0, -2.0, 3.0), 16),
        (70, (0.375, 0.25, 0.125, 0.75, 1.5), 64),
    ]:
        x, grid = digits(count + len(taps) - 1), (triton.cdiv(count, tile),)
        right = x.unfold(0, len(taps), 1) @ torch.tensor(taps)
        case = f"count = {count}, TAPS = {taps} and TILE = {tile}"
        traced(case, right, "TAPS[k] multiplies x[i + k].", kernel, grid, [x], count, taps, tile)
    hint = "TAPS can be indexed only by a number known when compiling: use tl.static_range."
    made = compiled(kernel, x, x, count, taps, 128, hint=hint)
    said = "The sums are right, and it compiles."
    if lines := made.lines("0f3EC00000"):
        said += f" The first tap, 0.375, is written 0f3EC00000 in this line of its PTX:\n{lines[0]}"
    return said


EXERCISES = [
    Exercise(
        name="constant_filter",
        solution=filter_kernel,
        check=_check_constant_filter,
        unavailable=NO_TRITON,
        hints=(
            "Make `index` as on day 12, and a tile of zeros for the totals.",
            "In the loop, load `x + index + k`. One mask, `index < count`, serves every load and "
            "the store, because `x` is long enough.",
        ),
    ),
]
