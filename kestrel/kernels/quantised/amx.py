"""The product of many rows and a quantised matrix, on Intel's matrix unit (appendix 32).

The unit makes each group's whole sums, for 16 rows by a panel. Vector instructions then scale and
add them, as in product.py. So the bits are that product's, and a few rows can be left to it.
"""

from functools import cache

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu import matrix_unit as unit
from kestrel.kernels.cpu.matrix_unit import SIDE
from kestrel.kernels.cpu.memory import load, outer, prefetch, store, store_part
from kestrel.kernels.cpu.storage import on_a_line
from kestrel.kernels.cpu.target import cdiv, helper, kernel, parallel_kernel
from kestrel.kernels.cpu.tile import Tile, fma, zeros
from kestrel.kernels.quantised.format import GROUP, QUADS
from kestrel.kernels.quantised.inputs import round_row
from kestrel.kernels.quantised.instructions import INPUT_WORDS, LANES, STEP
from kestrel.kernels.quantised.integers import load_codes, load_steps, load_sums, without_offset
from kestrel.kernels.quantised.product import BAND_WORDS, LINE, Product, scales_of

WIDE = (QUADS + 1) * LANES  # words in an unpacked record: its codes, and then its steps
GROUP_WORDS, SUMS = SIDE * INPUT_WORDS, SIDE * LANES  # in a group of a tile's inputs, and its sums


@helper
def start_group(
    rounded: ndarray, unpacked: ndarray, group: int, sums: int, inputs: int, weights: int
) -> None:
    if group < len(rounded):
        unit.clear(sums)
        unit.fill(rounded, group * GROUP_WORDS, INPUT_WORDS, inputs)
        unit.fill(unpacked, group * WIDE, LANES, weights)
        unit.add_int8(sums, inputs, weights)


@helper
def multiply_tile(rounded: ndarray, unpacked: ndarray, ring: ndarray, fetch: ndarray) -> Tile:
    """Four groups at a time go through three stages, so that neither unit waits for the other.

    `ring` holds the whole sums of eight groups. `fetch` is this tile's share of the next panel.
    """
    groups, sums = len(rounded), zeros(SIDE, LANES)
    share = LINE * cdiv(len(fetch), LINE * groups)
    for first in range(0, groups + 8, 4):
        if 4 <= first < groups + 4:
            at = (first - 4) % 8 * SUMS
            unit.drain(ring, at, LANES, 0), unit.drain(ring, at + SUMS, LANES, 1)
            unit.drain(ring, at + 2 * SUMS, LANES, 2), unit.drain(ring, at + 3 * SUMS, LANES, 3)
        start_group(rounded, unpacked, first, 0, 4, 6)
        start_group(rounded, unpacked, first + 1, 1, 5, 7)
        start_group(rounded, unpacked, first + 2, 2, 4, 6)
        start_group(rounded, unpacked, first + 3, 3, 5, 7)
        for group in range(max(0, first - 8), min(first - 4, groups)):
            for at in range(group * share, (group + 1) * share, LINE):
                prefetch(fetch, at)
            steps = load(unpacked, group * WIDE + QUADS * LANES, LANES)
            steps = outer(rounded, group * GROUP_WORDS + STEP, INPUT_WORDS, SIDE, steps, sums)
            sums = fma(load_sums(ring, group % 8 * SUMS, sums), steps, sums)
    return sums


@kernel
def multiply_band(
    rounded: ndarray, first: int, end: int, panels: ndarray, panel: int, unpacked: ndarray,
    ring: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Some tiles of rows times one panel, which is in `unpacked`."""
    (rows, outputs), at = out.shape, panel * LANES
    following = panels[min(panel + 1, len(panels) - 1)]
    share = cdiv(len(following), end - first)
    for tile in range(first, end):
        fetch = following[(tile - first) * share :][:share]
        store(ring, 0, LANES, multiply_tile(rounded[tile], unpacked, ring, fetch))
        for row in range(min(SIDE, rows - tile * SIDE)):
            total = load(ring, row * LANES, LANES) * scales_of(panels, panel)
            store_part(out, (tile * SIDE + row) * outputs + at, 0, total, 1, outputs - at)


@cache
def amx_product(bits: int) -> Product:
    """Each width is compiled when it is first needed."""
    record = LANES // 4 + bits * LANES

    def many(x: ndarray, panels: ndarray, threads: int, out: ndarray) -> None:
        tiles, groups = cdiv(len(x), SIDE), cdiv(x.shape[1], GROUP)
        rounded = np.empty((tiles, groups, SIDE, INPUT_WORDS), np.float32)
        rounded[-1] = 0  # a step that was left there might be subnormal, which is slow
        offsets, (count, words) = rounded.view(np.int32), panels.shape
        for tile in prange(tiles):
            rows = x[np.int64(tile) * SIDE :][:SIDE]
            for row in range(len(rows)):
                round_row(rows, row, bits, rounded[tile], offsets[tile])
        bands = cdiv(tiles, max(4, BAND_WORDS // (groups * GROUP_WORDS)))
        for thread in prange(threads):
            unpacked = on_a_line(4 * groups * WIDE).view(np.float32)
            ring, tasks = on_a_line(4 * 8 * SUMS).view(np.float32), bands * count
            unit.configure(SIDE, GROUP)
            for task in range(tasks * thread // threads, tasks * (thread + 1) // threads):
                band, panel = np.int64(task) // count, np.int64(task) % count
                for group in range(groups):
                    at = panel * words + group * record
                    codes = without_offset(load_codes(panels, at + LANES // 4, bits), bits)
                    store(unpacked, group * WIDE, LANES, codes)
                    store(unpacked, group * WIDE + QUADS * LANES, 0, load_steps(panels, at))
                first, end = tiles * band // bands, tiles * (band + 1) // bands
                multiply_band(rounded, first, end, panels, panel, unpacked, ring, out)
            unit.release()

    many.__qualname__ = f"many_{bits}"
    return parallel_kernel(many)
