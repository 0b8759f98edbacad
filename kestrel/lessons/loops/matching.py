"""For each query, its largest dot product with any key: the challenge of part II (day 11)."""

import numba
import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.matmul import PANEL, ROWS
from kestrel.kernels.cpu.memory import add_outer, load, load_like, store
from kestrel.kernels.cpu.tile import maximum, zeros


@numba.njit
def best_match(queries: ndarray, keys: ndarray, out: ndarray) -> None:
    """Pack a panel of keys, pass every tile of queries over it, and keep only the maxima."""
    rows, depth = queries.shape
    panel = np.empty((depth, PANEL), np.float32)
    best = np.full((rows + ROWS, PANEL), -np.inf, np.float32)  # one maximum for each lane
    for first in range(0, len(keys), PANEL):
        for n in range(PANEL):
            key = keys[min(first + n, len(keys) - 1)]  # a key that comes twice changes no maximum
            for k in range(depth):
                panel[k, n] = key[k]
        for i in range(0, rows, ROWS):
            sums, left = zeros(ROWS, PANEL), rows - i
            for k in range(depth):
                piece = load(panel, k * PANEL, PANEL)
                sums = add_outer(queries, i * depth + k, depth, left, piece, sums)
            store(best, i * PANEL, PANEL, maximum(sums, load_like(best, i * PANEL, PANEL, sums)))
    for i in range(rows):
        out[i] = best[i].max()
