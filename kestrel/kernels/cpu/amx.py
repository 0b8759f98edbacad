"""The packed product on Intel's matrix unit: the `cpu-amx` kernel set (day 21).

One instruction multiplies 16 rows by 16 outputs, over 32 inputs. As in `cpu-dot`, activations are
rounded to bf16, but the order of a sum is another. So a lone row goes through the unit too.
The panels are those of AVX-512, whose 64 outputs fill four registers.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu import matrix_unit as unit
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.matmul import AHEAD, BAND_BYTES, LINE, PANEL
from kestrel.kernels.cpu.matrix_unit import SIDE
from kestrel.kernels.cpu.memory import load, prefetch, put, store_part
from kestrel.kernels.cpu.storage import on_a_line
from kestrel.kernels.cpu.target import cdiv, helper, kernel, parallel_kernel
from kestrel.kernels.cpu.tile import fma, sum_lanes, zeros

DEPTH = 32  # inputs in one step
STEP = DEPTH * PANEL  # a panel's weights for one step
STRIP = 2 * SIDE  # from one register's weights to the next one's, side by side


@helper
def round_tile(x: ndarray, tile: int, height: int, inputs: int, rounded: ndarray) -> None:
    """`rounded` is [tile][step][row][input]. Rows past the end of x are left as they are."""
    for row in range(tile * height, min((tile + 1) * height, len(x))):
        for first in range(0, inputs, DEPTH):
            at = (tile * inputs + first) * height + row % height * DEPTH
            source = x[row, first : first + DEPTH]
            for k in range(len(source)):
                put(rounded, at + k, source[k])
            for k in range(len(source), DEPTH):
                put(rounded, at + k, 0.0)


@helper
def write_sums(sums: int, row: int, column: int, spare: ndarray, out: ndarray) -> None:
    """A register that may overhang the edge of `out` goes through `spare`."""
    rows, outputs = out.shape
    if row + min(SIDE, rows) <= rows and column + SIDE <= outputs:
        unit.drain(out, row * outputs + column, outputs, sums)
    elif column < outputs:
        unit.drain(spare, 0, SIDE, sums)
        for r in range(min(SIDE, rows - row)):
            at = (row + r) * outputs + column
            store_part(out, at, 0, load(spare, r * SIDE, SIDE), 1, outputs - column)


@helper
def clear_sums() -> None:
    unit.clear(0), unit.clear(1), unit.clear(2), unit.clear(3)


@helper
def one_by_four(
    rounded: ndarray, tile: int, height: int, panels: ndarray, panel: int, spare: ndarray,
    out: ndarray,
) -> None:  # fmt: skip
    """One tile of rows times a whole panel, which is read in order. Decode waits on just that."""
    steps = 2 * panels.shape[1] // DEPTH
    clear_sums()
    for step in range(steps):
        at = (panel * steps + step) * STEP
        for offset in range(0, STEP, LINE):
            prefetch(panels, at + AHEAD + offset)
        unit.fill(rounded, (tile * steps + step) * height * DEPTH, DEPTH, 4)
        unit.fill(panels, at, 2 * PANEL, 6), unit.add_bf16(0, 4, 6)
        unit.fill(panels, at + STRIP, 2 * PANEL, 7), unit.add_bf16(1, 4, 7)
        unit.fill(panels, at + 2 * STRIP, 2 * PANEL, 6), unit.add_bf16(2, 4, 6)
        unit.fill(panels, at + 3 * STRIP, 2 * PANEL, 7), unit.add_bf16(3, 4, 7)
    row, column = tile * height, panel * PANEL
    write_sums(0, row, column, spare, out)
    write_sums(1, row, column + SIDE, spare, out)
    write_sums(2, row, column + 2 * SIDE, spare, out)
    write_sums(3, row, column + 3 * SIDE, spare, out)


@helper
def two_by_two(
    rounded: ndarray, tile: int, panels: ndarray, panel: int, half: int, spare: ndarray,
    out: ndarray, fetch: int, lines: int,
) -> None:  # fmt: skip
    """Two tiles of rows times half a panel: a load for each product, the fewest that 8 registers
    allow. Each step also sends for `lines` lines of the next panel."""
    steps = 2 * panels.shape[1] // DEPTH
    clear_sums()
    for step in range(steps):
        at, top = (panel * steps + step) * STEP + half * 2 * STRIP, tile * steps + step
        for line in range(step * lines, (step + 1) * lines):
            prefetch(panels, fetch + line * LINE)
        unit.fill(rounded, top * SIDE * DEPTH, DEPTH, 4)
        unit.fill(panels, at, 2 * PANEL, 6), unit.add_bf16(0, 4, 6)
        unit.fill(panels, at + STRIP, 2 * PANEL, 7), unit.add_bf16(1, 4, 7)
        unit.fill(rounded, (top + steps) * SIDE * DEPTH, DEPTH, 5)
        unit.add_bf16(2, 5, 6), unit.add_bf16(3, 5, 7)
    row, column = tile * SIDE, panel * PANEL + half * 2 * SIDE
    write_sums(0, row, column, spare, out)
    write_sums(1, row, column + SIDE, spare, out)
    write_sums(2, row + SIDE, column, spare, out)
    write_sums(3, row + SIDE, column + SIDE, spare, out)


@kernel
def multiply_share(
    rounded: ndarray, panels: ndarray, thread: int, threads: int, out: ndarray
) -> None:
    """One thread's run of (band of rows, panel) pairs, as in `matmul`."""
    rows, count, steps = len(out), len(panels), 2 * panels.shape[1] // DEPTH
    height, tiles, pairs = min(SIDE, rows), cdiv(rows, SIDE), cdiv(rows, 2 * SIDE)
    bands = cdiv(pairs, max(2, BAND_BYTES // (2 * SIDE * steps * unit.ROW_BYTES)))
    spare, tasks = on_a_line(SIDE * unit.ROW_BYTES).view(np.float32), bands * count
    unit.configure(height, unit.ROW_BYTES)
    for task in range(tasks * thread // threads, tasks * (thread + 1) // threads):
        band, panel = divmod(task, count)
        first, end = 2 * (pairs * band // bands), min(2 * (pairs * (band + 1) // bands), tiles)
        fetch, lines = (panel + 1) * steps * STEP, cdiv(STEP // LINE, end - first)
        for tile in range(first, end - 1, 2):
            for half in range(2):
                two_by_two(rounded, tile, panels, panel, half, spare, out, fetch, lines)
                fetch += steps * lines * LINE
        if (end - first) % 2:
            one_by_four(rounded, end - 1, height, panels, panel, spare, out)
    unit.release()


@parallel_kernel
def amx_matmul(x: ndarray, panels: ndarray, threads: int, out: ndarray) -> None:
    """out = x @ weight.T"""
    height, tiles, inputs = min(SIDE, len(x)), cdiv(len(x), SIDE), 2 * panels.shape[1]
    rounded = on_a_line(2 * tiles * height * inputs).view(np.uint16)
    if tiles == 1:
        round_tile(x, 0, height, inputs, rounded)
    else:
        for tile in prange(tiles):
            round_tile(x, np.int64(tile), height, inputs, rounded)
    for thread in prange(threads):
        multiply_share(rounded, panels, np.int64(thread), threads, out)


@kernel
def modelled(x: ndarray, weight: ndarray, out: ndarray) -> None:
    """What the unit computes from floats that bf16 holds, except that it takes subnormals as 0.

    For each 32 inputs, the even ones make one chain of fused multiply-adds, and the odd another.
    """
    for row, output in np.ndindex(out.shape):
        total = np.float32(0)
        for first in range(0, x.shape[1], DEPTH):
            even = odd = zeros(1, 1)
            for k in range(first, min(first + DEPTH, x.shape[1])):
                if k % 2:
                    odd = fma(x[row, k], weight[output, k], odd)
                else:
                    even = fma(x[row, k], weight[output, k], even)
            total += sum_lanes(even + odd)
        out[row, output] = total


class AmxKernels(CpuKernels):
    """The numba kernels, with their matrix product on the matrix unit."""

    numerics = "cpu-amx-1"
    dtypes = ("bfloat16",)
    depth = DEPTH

    def matmul(self, x: ndarray, weight: ndarray, out: ndarray) -> None:
        if len(x):
            amx_matmul(x, weight, self.threads, out)
