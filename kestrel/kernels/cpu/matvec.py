"""The packed product for a single row, which is all that one stream's decode runs (day 21).

One row times a narrow panel is one stream from memory and two chains of additions, too few of
either to keep a core busy. So two panels go side by side. The bits are `matmul`'s.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.matmul import LINE, PANEL
from kestrel.kernels.cpu.memory import load_pairs, prefetch, store_part
from kestrel.kernels.cpu.target import cdiv, helper, parallel_kernel
from kestrel.kernels.cpu.tile import Tile, fma, zeros

AHEAD = 512  # weights between those being used and those being fetched, in each stream


@helper
def add_pair(x: ndarray, k: int, panels: ndarray, panel: int, sums: Tile) -> Tile:
    """Add inputs k and k + 1, each times its weights."""
    at = (2 * panel * panels.shape[1] + k) * PANEL
    for offset in range(0, 2 * PANEL, LINE):
        prefetch(panels, at + AHEAD + offset)
    even, odd = load_pairs(panels, at, PANEL)
    sums = fma(x[0, k], even, sums)
    return fma(x[0, k + 1], odd, sums) if k + 1 < x.shape[1] else sums


@parallel_kernel
def matvec(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """out = x @ weight.T, where x has one row."""
    half, outputs = cdiv(len(panels), 2), out.shape[1]
    for task in prange(half):
        left = np.int64(task)
        right = left + half if left + half < len(panels) else left  # an odd panel is done twice
        a = b = zeros(1, PANEL)
        for k in range(0, x.shape[1], 2):
            a, b = add_pair(x, k, panels, left, a), add_pair(x, k, panels, right, b)
        store_part(out, left * PANEL, 0, a, 1, outputs - left * PANEL)
        store_part(out, right * PANEL, 0, b, 1, outputs - right * PANEL)
