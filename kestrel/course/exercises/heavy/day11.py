"""All five at once."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.day09 import fenced, require_numba, require_vectors
from kestrel.kernels.cpu.matmul import PANEL, ROWS
from kestrel.lessons.loops.bf16 import to_bf16
from kestrel.lessons.loops.packing import pack_weights, packed_product

BF16_NAN, UNTOUCHED = 0x7FC0, -12345.0


CASES = [  # rows, inputs, outputs, and what is new in the case
    (ROWS, 2, PANEL, "`even` goes with input k, and `odd` with input k + 1."),
    (ROWS, 6, PANEL, "Each pair of inputs takes up 2 * PANEL weights."),
    (2 * ROWS, 6, PANEL, "Each tile starts from zeros, and from its own rows of x."),
    (ROWS, 6, 2 * PANEL, "Each panel takes up inputs * PANEL weights."),
    (1, 2, PANEL, "The last tile may have fewer than ROWS rows."),
    (ROWS, 2, 3, "The last panel may have fewer than PANEL outputs."),
    (2 * ROWS + 2, 10, 2 * PANEL + 3, "Tell `store_part` how many rows and outputs are left."),
]


def _check_product(product: Any) -> str:
    require_numba(product)
    random = np.random.default_rng(0)
    for rows, inputs, outputs, advice in CASES:
        x, weight = (random.integers(1, 9, (n, inputs)).astype(np.float32) for n in (rows, outputs))
        out = fenced(np.full((rows, outputs), UNTOUCHED, np.float32), UNTOUCHED)
        arguments = fenced(x, np.nan), fenced(pack_weights(to_bf16(weight)), BF16_NAN), out
        product(*arguments)
        given, right = f"With x {rows} x {inputs} and {outputs} outputs", x @ weight.T
        if np.count_nonzero(out.base != UNTOUCHED) > np.count_nonzero(out != UNTOUCHED):
            raise Wrong(f"{given}, it wrote outside `out`. {advice}")
        if wrong := np.argwhere(out != right).tolist():
            i, j = wrong[0]
            found = "was never written" if out[i, j] == UNTOUCHED else f"is {out[i, j]:g}"
            raise Wrong(f"{given}, out[{i}, {j}] {found}, and should be {right[i, j]:g}. {advice}")
    require_vectors(product, *arguments)
    return f"Right on all {len(CASES)} shapes, ragged ones included. The engine can now run it."


def _fit_product(product: Any) -> dict[str, Any]:
    def matmul(x: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
        # Inputs are padded to whole pairs. The spare rows are for a tile that reads too far,
        # which the check cannot see, and which would crash at the end of the engine's buffer.
        roomy = np.zeros((len(x) + ROWS, 2 * panels.shape[1]), np.float32)
        roomy[: len(x), : x.shape[1]] = x
        product(roomy[: len(x)], panels, out)

    return {"kernels.matmul": matmul}


EXERCISES = [
    Exercise(
        name="packed_matmul",
        solution=packed_product,
        check=_check_product,
        fit=_fit_product,
        hints=(
            "Start from `register_product`. Let `k` go up in twos, and call `add_outer` twice.",
            "The pair that begins with input `k` starts at `(panel * inputs + k) * PANEL`.",
            "`rows - i` rows are left, and `outputs - panel * PANEL` outputs. Pass the first to "
            "`add_outer`, and both to `store_part`. More than a tile's worth is fine.",
        ),
    ),
]
