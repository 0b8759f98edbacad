from numpy import ndarray
import numba
import numpy as np


@numba.njit
def fused_rms_norm(
    x: ndarray, add: ndarray | None, scale: ndarray, eps: float, out: ndarray
) -> None:
    rows, width = x.shape
    for row in range(rows):
        squares = np.float32(0)
        for i in range(width):
            if add is not None:
                x[row, i] += add[row, i]
            squares += x[row, i] * x[row, i]
        factor = np.float32(1 / np.sqrt(squares / width + eps))
        for i in range(width):
            out[row, i] = x[row, i] * factor * scale[i]
