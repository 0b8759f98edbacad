from numpy import ndarray
import numba
import numpy as np


@numba.njit
def fused_swiglu(gate_up: ndarray, out: ndarray) -> None:
    rows, width = out.shape
    for row in range(rows):
        for i in range(width):
            gate, up = gate_up[row, i], gate_up[row, width + i]
            out[row, i] = gate / (np.float32(1) + np.exp(-gate)) * up
