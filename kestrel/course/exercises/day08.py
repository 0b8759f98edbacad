"""Tiling."""

from typing import Any

from kestrel.base.rounding import cdiv
from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number
from kestrel.lessons.locality.geometry import L1


def padded_width(columns: int) -> int:
    lines = cdiv(columns, 16)
    return 16 * (lines | 1)  # an odd number shares no factor with the number of sets


def _check_width(function: Any) -> str:
    for columns in (1, 16, 17, 32, 33, 96, 256, 400, 401, 576, 1000, 3072):
        width = attempt(function, columns)
        said = f"For {columns} columns it gave {brief(width)}"
        if not hasattr(width, "__index__") or width < columns or width % 16:
            raise Wrong(f"{said}. A row needs a whole number of lines, and room for every column.")
        used = len({row * width // 16 % L1.sets for row in range(L1.sets)})
        if used < L1.sets:
            raise Wrong(f"{said}: {width // 16} lines a row, so a column uses {used} of 64 sets.")
        if width != padded_width(columns):
            raise Wrong(f"{said}, which works, but so does a shorter row.")
    return "A column now visits all 64 sets, at a cost of less than two lines a row."


EXERCISES = [
    Heavy("day08", "tiled_matrix_product", needs=""),
    Exercise(
        name="scratchpad_tile",
        solution=112,
        check=number(
            112,
            {
                144: "That leaves room for three tiles. The next a and b need room too.",
                256: "One tile would fill it. In a scratchpad, every tile in use must be there.",
                114: "Round down to a multiple of 16.",
                224: "A float32 is four bytes.",
                96: "c stays until it is complete, so it needs only one buffer.",
            },
            "Five tiles are there at once. Each takes 4 bytes times its size squared.",
        ),
        hints=("Solve $5 \\times 4 t^2 \\le 262{,}144$.",),
        explanation="Five tiles of $4t^2$ bytes give $t \\le 114$, so 112. A cache of that size "
        "could manage twice the width, since it need keep only one tile, and that only loosely.",
    ),
    Exercise(
        name="padded_width",
        solution=padded_width,
        check=_check_width,
        hints=(
            "With $m$ lines in a row, row $r$ starts in set $rm \\bmod 64$. Try 2, 3, 4, 5 and 6.",
            "Every set is used exactly when $m$ is odd.",
        ),
    ),
]
