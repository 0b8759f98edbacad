"""The packed product for a single row, which is all that one stream's decode runs (day 21).

One row times a narrow panel is one stream from memory and two chains of additions, too few of
either to keep a core busy. So four panels go side by side. The bits are `matmul`'s.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.matmul import LINE, PANEL, four_panels
from kestrel.kernels.cpu.memory import load_pairs, prefetch, store_part
from kestrel.kernels.cpu.target import cdiv, helper, parallel_kernel
from kestrel.kernels.cpu.tile import Tile, fma, zeros

# Weights between those being used and those being fetched. Four streams share the few misses that a
# core can have under way, so each looks only a little ahead.
AHEAD = 192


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
    quarter, outputs = cdiv(len(panels), 4), out.shape[1]
    for task in prange(quarter):
        first, second, third, fourth = four_panels(np.int64(task), len(panels))
        a = b = c = d = zeros(1, PANEL)
        for k in range(0, x.shape[1], 2):
            a, b = add_pair(x, k, panels, first, a), add_pair(x, k, panels, second, b)
            c, d = add_pair(x, k, panels, third, c), add_pair(x, k, panels, fourth, d)
        for panel, sums in ((first, a), (second, b), (third, c), (fourth, d)):
            store_part(out, panel * PANEL, 0, sums, 1, outputs - panel * PANEL)
