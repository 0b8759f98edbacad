"""A matrix product whose sums stay in registers, before and after packing (day 11)."""

from functools import partial

import numba
from numpy import ndarray

from kestrel.kernels.cpu.matmul import PANEL, ROWS, pack, packed_shape
from kestrel.kernels.cpu.memory import add_outer, load, load_pairs, store, store_part
from kestrel.kernels.cpu.tile import zeros
from kestrel.lessons.loops.arrays import aligned, noise
from kestrel.lessons.measure.timing import timed


@numba.njit
def one_tile(a: ndarray, b: ndarray, c: ndarray) -> None:
    """c = a @ b, where c is exactly ROWS by PANEL."""
    depth, sums = a.shape[1], zeros(ROWS, PANEL)
    for k in range(depth):
        sums = add_outer(a, k, depth, ROWS, load(b, k * PANEL, PANEL), sums)
    store(c, 0, PANEL, sums)


@numba.njit
def register_product(a: ndarray, b: ndarray, c: ndarray, across: int, down: int) -> None:
    """c = a @ b. In b, the next panel starts `across` elements on, and the next row `down`."""
    (rows, columns), depth = c.shape, a.shape[1]
    if rows % ROWS or columns % PANEL:
        raise ValueError("c must be a whole number of tiles, each ROWS by PANEL.")
    for panel in range(columns // PANEL):
        for i in range(0, rows, ROWS):
            sums = zeros(ROWS, PANEL)
            for k in range(depth):
                piece = load(b, panel * across + k * down, PANEL)
                sums = add_outer(a, i * depth + k, depth, ROWS, piece, sums)
            store(c, i * columns + panel * PANEL, columns, sums)


def pack_weights(weight: ndarray) -> ndarray:
    """A matrix of [outputs, inputs], float32 or bf16, in the layout that the engine keeps."""
    panels = aligned(*packed_shape(*weight.shape), dtype=weight.dtype)
    pack(weight, panels)
    return panels


@numba.njit(nogil=True)
def packed_product(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """out = x @ weight.T, where `panels` is pack_weights(weight)."""
    (rows, inputs), outputs = x.shape, out.shape[1]
    if inputs % 2:
        raise ValueError("The number of inputs must be even.")
    for panel in range(len(panels)):
        first = panel * PANEL
        for i in range(0, rows, ROWS):
            sums = zeros(ROWS, PANEL)
            for k in range(0, inputs, 2):
                even, odd = load_pairs(panels, (panel * inputs + k) * PANEL, PANEL)
                sums = add_outer(x, i * inputs + k, inputs, rows - i, even, sums)
                sums = add_outer(x, i * inputs + k + 1, inputs, rows - i, odd, sums)
            store_part(out, i * outputs + first, outputs, sums, rows - i, outputs - first)


def measure_packing(rows: int = 240, depth: int = 576, columns: int = 3072) -> dict[str, float]:
    """The GFLOP/s of `register_product`, with b in place and with b packed."""
    a, b, c = noise(rows, depth), noise(depth, columns), aligned(rows, columns)
    packed = aligned(columns // PANEL, depth, PANEL)
    packed[:] = b.reshape(depth, -1, PANEL).swapaxes(0, 1)
    ways = {
        "in place": partial(register_product, a, b, c, PANEL, columns),
        "packed": partial(register_product, a, packed, c, depth * PANEL, PANEL),
    }
    return {name: 2 * rows * b.size / timed(work, 9).median / 1e9 for name, work in ways.items()}
