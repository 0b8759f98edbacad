"""Fusion and distribution."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number
from kestrel.lessons.loops.arrays import noise
from kestrel.lessons.loops.bf16 import to_bf16


def _check_bf16(function: Any) -> str:
    if "bfloat16" in getattr(getattr(function, "__code__", None), "co_names", ()):
        raise Wrong("A library does the rounding. Work on the bits, from `values.view(np.uint32)`.")
    for word, advice in [
        (0x3F800000, "Keep the top 16 bits."),
        (0xC0490000, "Keep the top 16 bits, sign and all."),
        (0x3F807FFF, "The dropped bits are under half, so round down."),
        (0x3F808001, "The dropped bits are over half, so round up."),
        (0x3F808000, "On a tie, choose the even neighbour."),
        (0x3F818000, "On a tie, choose the even neighbour."),
        (0x3FFFFFFF, "A carry may run into the exponent."),
    ]:
        value = np.array([word], np.uint32).view(np.float32)
        found, right = attempt(function, value.copy()), to_bf16(value)
        if not isinstance(found, np.ndarray) or (found.dtype, found.shape) != (np.uint16, (1,)):
            raise Wrong(f"It gave {brief(found)}. Return a uint16 array of the same shape.")
        if found[0] != right[0]:
            said = f"For the bits {word:#010x} it gave {found[0]:#06x}, not {right[0]:#06x}."
            raise Wrong(f"{said} {advice}")
    values = 100 * noise(25, 40)
    if not np.array_equal(attempt(function, values.copy()), to_bf16(values)):
        raise Wrong("It is right on single numbers, but not on an array of 25 x 40.")
    return "It rounds to the nearest, and ties go to even."


EXERCISES = [
    Heavy("row_passes", "scale_to_peak", needs=""),
    Heavy("day10", "fused_rms_norm", needs="", compiled="kernels.rms_norm"),
    Heavy("day10", "fused_swiglu", needs="", compiled="kernels.swiglu"),
    Exercise(
        name="unfused_megabytes",
        solution=700,
        check=number(
            700,
            {
                500: "The temporary array that holds a * b is written, and then read.",
                400: "That is the fused loop's traffic. NumPy does one operation at a time.",
                600: "That is the first two operations. The square root is a pass too.",
                800: "The square root is taken in place, so it touches one array.",
            },
            "List the arrays that each of the three lines touches.",
        ),
        hints=("`t = a * b` touches three arrays.",),
        explanation="Three arrays, three more, and one. Fused, it touches `a`, `b`, `c` and `out` "
        "once each: 400 MB, and `t` never exists.",
    ),
    Heavy("day10", "vector_swiglu", needs="", compiled="kernels.swiglu"),
    Heavy("day10", "vector_normalise", needs="", compiled="kernels.rms_norm"),
    Exercise(
        name="round_to_bf16",
        solution=to_bf16,
        check=_check_bf16,
        hints=(
            "`values.view(np.uint32)` gives the bits, and `>> 16` rounds them towards zero.",
            "Add just under a half, `0x7FFF`, before you shift. Add 1 more if bit 16 is set.",
        ),
    ),
]
