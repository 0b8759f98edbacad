"""Registers."""

from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.kernel_checks import NO_TRITON, compiled, digits, traced
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.gpu.occupancy import occupancy
from kestrel.lessons.gpu.toolkit import constexpr, tensor, tl, triton


@triton.jit
def lean_centre(x: tensor, out: tensor, WIDTH: constexpr) -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, 1024)
    total = 0.0
    for start in range(0, WIDTH, 1024):
        total += tl.sum(tl.load(x + at + start))
    mean = total / WIDTH
    for start in range(0, WIDTH, 1024):
        tl.store(out + at + start, tl.load(x + at + start) - mean)


def _check_lean_centre(kernel: Any) -> str:
    for width in (4096, 32768):
        x = digits(2, width)
        x[1, : width // 2] += 8
        hint = "Subtract the mean of the whole row, not of one piece."
        right = x - x.mean(1, keepdim=True)
        loads = traced(f"2 rows of {width:,}", right, hint, kernel, (2,), [x], width).loads
    made = compiled(kernel, x, x, width)
    full = occupancy(T4, made.registers, made.shared_bytes, made.warps)
    said = f"On a T4 it takes {made.registers} registers a thread"
    if made.spilled_bytes:
        raise Wrong(f"{said}, and spills {made.spilled_bytes} bytes. Hold only part of the row.")
    if full < 1:
        raise Wrong(f"{said}, so its occupancy is {full:.0%}. Try smaller pieces.")
    row, hint = digits(1, 3 * 4096), "WIDTH need not be a power of two."
    try:
        traced("a row of 12,288", row - row.mean(), "", kernel, (1,), [row], row.numel())
    except Wrong as wrong:
        raise Wrong(f"{wrong}\n{hint}") from wrong
    return (
        f"{said}, with no spills and full occupancy. The price is that it reads the row "
        f"{loads.nbytes / x.nbytes:g} times."
    )


EXERCISES = [
    Exercise(
        name="lean_centre",
        solution=lean_centre,
        check=_check_lean_centre,
        unavailable=NO_TRITON,
        hints=(
            "You need the mean before you can store anything. If the row cannot be kept, it must "
            "be read again.",
            "Two loops over `range(0, WIDTH, 1024)`: one adds up, and one subtracts and stores.",
        ),
    ),
]
