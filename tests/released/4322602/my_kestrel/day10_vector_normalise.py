from numpy import ndarray
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.tile import zeros
from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.tile import fma
import numpy as np
from kestrel.kernels.cpu.tile import sum_lanes
from kestrel.kernels.cpu.memory import store_part


LANES = 16  # the same on every CPU, because it fixes the order in which a row is summed


@helper
def normalise(
    x: ndarray, at: int, width: int, scale: ndarray, first: int, eps: float, out: ndarray
) -> None:
    """RMSNorm of the `width` numbers from `at`, by the scales from `first`."""
    squares = zeros(1, LANES)
    for i in range(0, width, LANES):
        values = load_part(x, at + i, LANES, width - i)
        squares = fma(values, values, squares)
    factor = 1 / np.sqrt(sum_lanes(squares) / width + eps)
    for i in range(0, width, LANES):
        values = load_part(x, at + i, LANES, width - i) * factor
        store_part(
            out, at + i, 0, values * load_part(scale, first + i, LANES, width - i), 1, width - i
        )


vector_normalise = normalise
