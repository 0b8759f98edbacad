"""The packed matrix product: where the engine spends most of its time (day 11).

Each output is summed over its inputs in order, one fused multiply-add at a time. Tiles and
threads only decide who does that and when, so a row's bits never depend on its batch.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.memory import add_outer, load_pairs, prefetch, store_part
from kestrel.kernels.cpu.target import (
    L2_BYTES,
    MANY_ROWS,
    PATH,
    cdiv,
    helper,
    kernel,
    parallel_kernel,
)
from kestrel.kernels.cpu.tile import Tile, zeros

# The tallest tile that leaves registers for the weights. With AVX2 the sums take 10 of the 16,
# and a sixth row would spill: a third slower. With AVX-512 they take 24 of the 32.
ROWS, PANEL = (6, 64) if PATH == "avx512" else (5, 16)
SHORT = 4  # rows in the tile that takes up what is left over
LINE = 32  # bf16 weights that one prefetch brings
AHEAD = 2048  # weights between those being used and those being fetched, at least
BAND_BYTES = L2_BYTES // 2  # of input rows, which stay in L2 while the panels stream past


def packed_shape(outputs: int, inputs: int) -> tuple[int, int, int, int]:
    """The shape that `pack` fills: panels, pairs of inputs, a panel's outputs, and 2."""
    return cdiv(outputs, PANEL), cdiv(inputs, 2), PANEL, 2


@kernel
def pack(weight: ndarray, panels: ndarray) -> None:
    """Lay weights out in the order they are read: [panel][pair of inputs][output][2]."""
    outputs, inputs = weight.shape
    for n in range(outputs):
        column, source = panels[n // PANEL, :, n % PANEL], weight[n]
        for pair in range(inputs // 2):
            column[pair, 0], column[pair, 1] = source[2 * pair], source[2 * pair + 1]
        if inputs % 2:
            column[inputs // 2, 0] = source[-1]


@kernel
def embed(panels: ndarray, token_ids: ndarray, out: ndarray) -> None:
    """Read rows back out of a packed matrix, so that a tied table is stored once."""
    for row, token in enumerate(token_ids):
        for k in range(out.shape[1]):
            at = ((token // PANEL * panels.shape[1] + k // 2) * PANEL + token % PANEL) * 2
            store_part(out, row * out.shape[1] + k, 0, load_pairs(panels, at, 1)[k % 2], 1, 1)


@helper
def multiply_tile(
    sums: Tile, x: ndarray, row: int, rows: int, panels: ndarray, panel: int, out: ndarray,
    fetch: int, pace: int,
) -> None:  # fmt: skip
    """Some rows of x times one panel. The sums leave their registers once, at the end."""
    inputs, outputs = x.shape[1], out.shape[1]
    at = panel * panels.shape[1] * 2 * PANEL
    for k in range(row * inputs, (row + 1) * inputs - 1, 2):
        if pace:  # the compiler knows whether it is 0, so no test is left in the loop
            for _ in range(0, 2 * PANEL, LINE):
                prefetch(panels, fetch)
                fetch += pace
        even, odd = load_pairs(panels, at, PANEL)
        sums = add_outer(x, k, inputs, rows, even, sums)
        sums = add_outer(x, k + 1, inputs, rows, odd, sums)
        at += 2 * PANEL
    if inputs % 2:
        even, _ = load_pairs(panels, at, PANEL)
        sums = add_outer(x, (row + 1) * inputs - 1, inputs, rows, even, sums)
    store_part(out, row * outputs + panel * PANEL, outputs, sums, rows, outputs - panel * PANEL)


@helper
def multiply_band(
    x: ndarray, first: int, end: int, panels: ndarray, panel: int, out: ndarray
) -> None:
    """Rows `first` to `end` times one panel. It is compiled twice: with prefetching, and without.

    With many rows, waiting for memory is a small part of the time. Prefetching would only ask for
    each line again and again, which has halved the speed of a Xeon.
    """
    if end - first < MANY_ROWS:
        _multiply_rows(x, first, end, panels, panel, out, True)
    else:
        _multiply_rows(x, first, end, panels, panel, out, False)


@helper
def _multiply_rows(
    x: ndarray, first: int, end: int, panels: ndarray, panel: int, out: ndarray, ahead: bool
) -> None:
    """If `ahead`, each tile fetches its share of the next panel."""
    tiles, size = cdiv(end - first, ROWS), panels.shape[1] * 2 * PANEL
    share, pace = size // tiles, max(1, cdiv(LINE, tiles)) if ahead else 0
    row, fetch = first, (panel + 1) * size - share + AHEAD
    for left in range(tiles, 0, -1):
        rows = min(ROWS if end - row > left * SHORT else SHORT, end - row)
        if rows > SHORT:
            multiply_tile(zeros(ROWS, PANEL), x, row, rows, panels, panel, out, fetch, pace)
        elif rows > 1:
            multiply_tile(zeros(SHORT, PANEL), x, row, rows, panels, panel, out, fetch, pace)
        else:
            multiply_tile(zeros(1, PANEL), x, row, rows, panels, panel, out, fetch, pace)
        row, fetch = row + rows, fetch + share


@helper
def four_panels(first: int, count: int) -> tuple[int, int, int, int]:
    """One from each quarter of a matrix, for a lone row. If one is missing, `first` is redone."""
    quarter = cdiv(count, 4)
    a, b, c = first + quarter, first + 2 * quarter, first + 3 * quarter
    return first, a if a < count else first, b if b < count else first, c if c < count else first


@helper
def count_bands(x: ndarray) -> int:
    return cdiv(len(x), max(4 * ROWS, BAND_BYTES // x.strides[0]))


@parallel_kernel
def matmul(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """out = x @ weight.T. Each thread gets one run of (band of rows, panel) pairs."""
    rows, count = len(x), len(panels)
    bands = count_bands(x)
    for task in prange(bands * count):
        band, panel = np.int64(task) // count, np.int64(task) % count
        multiply_band(x, rows * band // bands, rows * (band + 1) // bands, panels, panel, out)
