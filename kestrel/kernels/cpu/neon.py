"""The packed product in tiles for ARM's 32 registers of 4 floats: the `cpu-neon` set (day 21).

A whole panel's widened weights take 8 registers, which leaves room for only 4 rows. Half a panel
leaves room for 12, and so widens each weight a third as often. The bits are `matmul`'s.

This has run only under emulation, and has never been timed.
"""

from typing import Any

import numpy as np
from numba import prange
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.matmul import PANEL, SHORT, count_bands, multiply_band
from kestrel.kernels.cpu.matvec import matvec
from kestrel.kernels.cpu.memory import access, load_pairs, prefetch, read, store_part
from kestrel.kernels.cpu.target import helper, parallel_kernel
from kestrel.kernels.cpu.tile import FLOAT, emit_fma, from_rows, shuffle, zeros

ROWS, WIDTH = 12, 8  # the sums take 24 registers, and the weights 4


@intrinsic
def add_outer_pair(typing: Any, x: Any, at: Any, stride: Any, pair: Any, sums: Any) -> Any:
    """`add_outer` for two inputs. A row's two share a register: ARM multiplies by any one lane."""

    def emit(builder: Any, address: Any, step: Any, vectors: Any, tile: Any) -> Any:
        rows = []
        for row in cgutils.unpack_tuple(builder, tile):
            both = read(builder, address, FLOAT, 2)
            for i in (0, 1):
                weights = builder.extract_value(vectors, [i, 0])
                row = emit_fma(builder, shuffle(builder, both, [i] * sums.lanes), weights, row)
            rows.append(row)
            address = builder.gep(address, [step])
        return from_rows(builder, rows)

    return access(sums, (x, at, stride, pair, sums), emit)


@helper
def tall_tile(x: ndarray, row: int, panels: ndarray, column: int, out: ndarray) -> None:
    """ROWS rows times WIDTH outputs. It also sends for the same place in the next panel."""
    inputs, outputs, size = x.shape[1], out.shape[1], panels.shape[1] * 2 * PANEL
    at, sums = column // PANEL * size + column % PANEL * 2, zeros(ROWS, WIDTH)
    for k in range(row * inputs, (row + 1) * inputs, 2):
        prefetch(panels, at + size)
        sums = add_outer_pair(x, k, inputs, load_pairs(panels, at, WIDTH), sums)
        at += 2 * PANEL
    store_part(out, row * outputs + column, outputs, sums, ROWS, outputs - column)


@parallel_kernel
def neon_matmul(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """As `matmul`, which also lends its tiles for the rows that are left over."""
    rows, count, bands = len(x), len(panels), count_bands(x)
    tiles = 0 if x.shape[1] % 2 else rows // ROWS  # a tall tile takes inputs in pairs
    for task in prange(bands * count):
        band, panel = np.int64(task) // count, np.int64(task) % count
        for tile in range(tiles * band // bands, tiles * (band + 1) // bands):
            for column in range(panel * PANEL, min((panel + 1) * PANEL, out.shape[1]), WIDTH):
                tall_tile(x, tile * ROWS, panels, column, out)
        if band == bands - 1:
            for row in range(tiles * ROWS, rows, SHORT):
                multiply_band(x, row, min(row + SHORT, rows), panels, panel, out)


class NeonKernels(CpuKernels):
    """The numba kernels, with the same bits, and so the same `numerics` id and cached blocks."""

    def matmul(self, x: ndarray, weight: ndarray, out: ndarray) -> None:
        (matvec if len(x) == 1 else neon_matmul)(x, weight, out)
