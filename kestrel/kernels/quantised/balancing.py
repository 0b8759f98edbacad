"""Move size from a product's large inputs into its weights, before both are rounded (appendix 32).

One large input sets the step for its whole group, and multiplies its weights' errors too. Halving
that input and doubling its column of weights leaves the product as it was, and rounds better. This
is the idea of SmoothQuant (Xiao and others, 2022), which measures the inputs on sample text. Here
their sizes are estimated from the weights that make them.

Every sum has a fixed order and every factor is a power of two, so any machine gets the same result.
"""

import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.memory import load, store
from kestrel.kernels.cpu.target import helper, kernel
from kestrel.kernels.cpu.tile import Tile, fma, sum_lanes, zeros
from kestrel.kernels.floats import to_float32

WIDE = 32  # weights that are squared together
MOST_DOUBLINGS = 4
TINY = 1e-30


def factors(inputs: ndarray, columns: ndarray) -> ndarray:
    """What each input is divided by, and its column multiplied by, given both mean squares.

    An input and its column end up about equally far from the usual size. No factor is under 1, so
    no input grows, and none can overflow a float16 that it fitted before.
    """
    with np.errstate(invalid="ignore"):  # a weight that is not finite stays so, at any factor
        ratios = (inputs + TINY) / (columns + TINY)
        _, exponents = np.frexp(ratios / np.median(ratios))
    doublings = np.clip((exponents + 1) // 4, 0, MOST_DOUBLINGS)  # the nearest to the fourth root
    return (1 << doublings).astype(np.float32)


def squares(weight: ndarray, inputs: ndarray) -> tuple[ndarray, ndarray]:
    """The mean square of each output, if independent inputs have these; and each column's."""
    outputs, columns = (np.zeros(size, np.float32) for size in weight.shape)
    _add_squares(_readable(weight), inputs.astype(np.float32), outputs, columns)
    return outputs.astype(np.float64), columns.astype(np.float64) / len(weight)


def scaled(weight: ndarray, columns: ndarray, rows: ndarray | None = None) -> ndarray:
    """A copy, with each column and row times its power of two. A bf16 stays one, and is exact."""
    rows = np.ones(len(weight), np.float32) if rows is None else rows
    if weight.dtype != np.uint16:
        return to_float32(weight) * columns * rows[:, None]
    _scale_bfloat16(_readable(weight), columns, rows, out := np.empty(weight.shape, np.uint16))
    return out


def _readable(weight: ndarray) -> ndarray:
    return np.ascontiguousarray(weight) if weight.dtype == np.uint16 else to_float32(weight)


@kernel
def _add_squares(weight: ndarray, inputs: ndarray, outputs: ndarray, columns: ndarray) -> None:
    width = weight.shape[1]
    whole = width - width % WIDE
    for n in range(len(weight)):
        sums, rest = zeros(1, WIDE), zeros(1, 1)
        for k in range(0, whole, WIDE):
            sums = _add_part(weight, n * width, k, WIDE, inputs, columns, sums)
        for k in range(whole, width):
            rest = _add_part(weight, n * width, k, 1, inputs, columns, rest)
        outputs[n] = sum_lanes(sums) + sum_lanes(rest)


@helper
def _add_part(
    weight: ndarray, row: int, k: int, lanes: int, inputs: ndarray, columns: ndarray, sums: Tile
) -> Tile:
    values = load(weight, row + k, lanes)
    store(columns, k, 0, fma(values, values, load(columns, k, lanes)))
    return fma(values * values, load(inputs, k, lanes), sums)


@kernel
def _scale_bfloat16(weight: ndarray, columns: ndarray, rows: ndarray, out: ndarray) -> None:
    for n in range(len(weight)):
        source, target, row = weight[n], out[n], rows[n]
        for k in range(len(source)):
            value = np.uint32(source[k] << 16).view(np.float32) * (columns[k] * row)
            target[k] = np.float32(value).view(np.uint32) >> 16
