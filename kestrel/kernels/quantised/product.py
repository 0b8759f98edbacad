"""The product of rows and a quantised matrix (appendix 32).

A group's 32 products are added as whole numbers, and the groups as floats, in order. So, as on
day 11, a row's bits never depend on its batch.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.matmul import four_panels
from kestrel.kernels.cpu.memory import load, load_like, outer, prefetch, store, store_part
from kestrel.kernels.cpu.storage import on_a_line
from kestrel.kernels.cpu.target import L2_BYTES, MANY_ROWS, cdiv, helper, kernel, parallel_kernel
from kestrel.kernels.cpu.tile import Tile, fma, height, zeros
from kestrel.kernels.quantised.format import GROUP, QUADS
from kestrel.kernels.quantised.inputs import round_row
from kestrel.kernels.quantised.instructions import (
    INPUT_WORDS,
    INSTRUCTIONS,
    LANES,
    STEP,
)
from kestrel.kernels.quantised.integers import dot_group, load_codes, load_steps

LINE, AHEAD = 16, 256  # words in a cache line, and between those being used and being fetched
LONE_AHEAD = 10 * LANES  # less, as in `matvec`: a lone row has four streams
BAND_WORDS = L2_BYTES // 8  # of rounded rows, which stay in L2 while the panels stream past
MOST_ROWS = 128  # in a band, so that its sums stay in L1
Product = Callable[[ndarray, ndarray, int, ndarray], None]


@cache
def products(bits: int, instruction: str) -> tuple[Product, Product]:
    """The kernels for one row and for several. Each width is compiled when it is first needed."""
    how = [each.name for each in INSTRUCTIONS].index(instruction)  # numba takes it as a constant
    record, tall = LANES // 4 + bits * LANES, INSTRUCTIONS[how].rows

    def lone(x: ndarray, panels: ndarray, threads: int, out: ndarray) -> None:
        """Four panels go side by side, as in `matvec`, and their sums stay in registers."""
        groups, (count, words), outputs = cdiv(x.shape[1], GROUP), panels.shape, out.shape[1]
        rounded = np.empty((groups, 1, INPUT_WORDS), np.float32)
        round_row(x, 0, bits, rounded, rounded.view(np.int32))
        for task in prange(cdiv(count, 4)):
            first, second, third, fourth = four_panels(np.int64(task), count)
            a = b = c = d = zeros(1, LANES)
            for group in range(groups):
                at = group * record
                a = add_group(rounded, group, panels, first * words + at, bits, how, a)
                b = add_group(rounded, group, panels, second * words + at, bits, how, b)
                c = add_group(rounded, group, panels, third * words + at, bits, how, c)
                d = add_group(rounded, group, panels, fourth * words + at, bits, how, d)
            for panel, sums in ((first, a), (second, b), (third, c), (fourth, d)):
                at = panel * LANES
                store_part(out, at, 0, sums * scales_of(panels, panel), 1, outputs - at)

    def several(x: ndarray, panels: ndarray, threads: int, out: ndarray) -> None:
        """A group is unpacked once, and stays in registers while a band of rows goes past it."""
        (rows, outputs), groups, (count, words) = out.shape, cdiv(x.shape[1], GROUP), panels.shape
        rounded = np.empty((groups, rows, INPUT_WORDS), np.float32)
        offsets, shares = rounded.view(np.int32), threads if rows >= MANY_ROWS // 4 else 1
        for share in prange(shares):
            for row in range(rows * share // shares, rows * (share + 1) // shares):
                round_row(x, row, bits, rounded, offsets)
        bands = cdiv(rows, max(16, min(MOST_ROWS, BAND_WORDS // (groups * INPUT_WORDS))))
        for thread in prange(threads):
            sums, tasks = on_a_line(4 * MOST_ROWS * LANES).view(np.float32), bands * count
            for task in range(tasks * thread // threads, tasks * (thread + 1) // threads):
                band, panel = np.int64(task) // count, np.int64(task) % count
                first, end = rows * band // bands, rows * (band + 1) // bands
                for row in range(end - first):
                    store(sums, row * LANES, 0, zeros(1, LANES))
                whole = (end - first) // tall * tall
                for group in range(groups):
                    for row in range(first + group, end, groups):  # its stores would all miss
                        prefetch(out, row * outputs + panel * LANES)
                    weights = _fetch(panels, panel * words + group * record, bits, AHEAD)
                    at, tile = (group * rows + first) * INPUT_WORDS, zeros(tall, LANES)
                    add_rows(rounded, at, 0, whole, weights, bits, how, tile, sums)
                    if tall > 1:
                        tile1 = zeros(1, LANES)
                        add_rows(rounded, at, whole, end - first, weights, bits, how, tile1, sums)
                scales, at = scales_of(panels, panel), panel * LANES
                for row in range(end - first):
                    total = load(sums, row * LANES, LANES) * scales
                    store_part(out, (first + row) * outputs + at, 0, total, 1, outputs - at)

    lone.__qualname__, several.__qualname__ = (
        f"{name}_{bits}_{instruction}" for name in ("lone", "several")
    )
    return parallel_kernel(lone), parallel_kernel(several)


@helper
def _fetch(panels: ndarray, at: int, bits: int, ahead: int) -> tuple[Tile, Tile]:
    """One record's steps and codes."""
    for offset in range(0, LANES // 4 + bits * LANES, LINE):
        prefetch(panels, at + ahead + offset)
    return load_steps(panels, at), load_codes(panels, at + LANES // 4, bits)


@helper
def add_group(
    rounded: ndarray, group: int, panels: ndarray, at: int, bits: int, how: int, sums: Tile
) -> Tile:
    """Add one group of a lone row's product to a panel's sums."""
    steps, codes = _fetch(panels, at, bits, LONE_AHEAD)
    dots = dot_group(rounded, group * INPUT_WORDS, codes, bits, how, sums)
    return fma(dots, steps * rounded[group, 0, STEP], sums)


@helper
def add_rows(
    rounded: ndarray, at: int, first: int, end: int, weights: tuple[Tile, Tile], bits: int,
    how: int, tile: Tile, sums: ndarray,
) -> None:  # fmt: skip
    """Add one group to the sums of a band's rows `first` to `end`, a tile of them at a time."""
    steps, codes = weights
    at += first * INPUT_WORDS
    for place in range(first * LANES, end * LANES, height(tile) * LANES):
        dots = dot_group(rounded, at, codes, bits, how, tile)
        both = outer(rounded, at + STEP, INPUT_WORDS, height(tile), steps, tile)
        store(sums, place, LANES, fma(dots, both, load_like(sums, place, LANES, tile)))
        at += height(tile) * INPUT_WORDS


@helper
def scales_of(panels: ndarray, panel: int) -> Tile:
    return load(panels, (panel + 1) * panels.shape[1] - LANES, LANES)


@kernel
def embed(panels: ndarray, bits: int, token_ids: ndarray, out: ndarray) -> None:
    """Read rows back out of a quantised matrix, so that a tied table is stored once."""
    signed, more = panels.view(np.int8), bits - 4
    for row, token in enumerate(token_ids):
        panel, lane = divmod(token, LANES)
        for k in range(out.shape[1]):
            record, q = k // GROUP * (LANES + 4 * bits * LANES), k // 4 % QUADS
            at = record + LANES + 4 * lane + k % 4
            if bits == 8:
                code = signed[panel, at + 4 * q * LANES] & 255
            else:
                top = signed[panel, at + 4 * (4 + q * more // 8) * LANES * (more > 0)]
                code = signed[panel, at + 4 * (q // 2) * LANES] >> q % 2 * 4 & 15
                code |= (top >> q * more % 8 & (1 << more) - 1) << 4
            root = np.int64(signed[panel, record + lane])
            whole = (code - (1 << bits - 1)) * root * abs(root)
            out[row, k] = np.float32(whole) * panels[panel, lane - LANES]
