import numpy as np

from kestrel.lessons.gpu.banks import padded, plain, swizzled
from kestrel.lessons.gpu.tiled import product_kernel
from kestrel.lessons.gpu.toolkit import tl, triton


@triton.jit
def tile_stays(x, out, n, TILE: tl.constexpr):
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    corner = tl.program_id(0) * TILE * n + tl.program_id(1) * TILE
    tl.store(out + corner + across * n + down, tl.load(x + corner + down * n + across))


@triton.jit
def a_row_at_a_time(x, out, n, TILE: tl.constexpr):
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)
    for down in range(TILE):
        row = tl.program_id(0) * TILE + down
        tl.store(out + column * n + row, tl.load(x + row * n + column))


@triton.jit
def calls_ours(a, b, out, n, TILE: tl.constexpr):
    product_kernel(a, b, out, n, n, n, TILE, TILE)


@triton.jit
def last_step_only(a, b, out, n, TILE: tl.constexpr):
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    row, column = tl.program_id(0) * TILE + down, tl.program_id(1) * TILE + across
    for start in range(0, n, TILE):
        left = tl.load(a + row * n + start + across)
        tl.store(out + row * n + column, tl.dot(left, tl.load(b + (start + down) * n + column)))


@triton.jit
def sums_in_memory(a, b, out, n, TILE: tl.constexpr):
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    row, column = tl.program_id(0) * TILE + down, tl.program_id(1) * TILE + across
    at = out + row * n + column
    tl.store(at, tl.zeros([TILE, TILE], tl.float32))
    for start in range(0, n, TILE):
        left = tl.load(a + row * n + start + across)
        tl.store(at, tl.load(at) + tl.dot(left, tl.load(b + (start + down) * n + column)))


MISTAKES = {
    "conflict_degree": [
        (lambda words: np.bincount(words % 32).max(), "served together"),
        (lambda words: len(set(words % 32)), "the most work"),
    ],
    "tile_transpose": [(tile_stays, "moves too"), (a_row_at_a_time, "stores touch 256 sectors")],
    "tile_product": [
        (last_step_only, "adds to the sums"),
        (sums_in_memory, "in a variable"),
        (calls_ours, "Write your own"),
    ],
    "turns_with_forty": [(4, "How many lanes"), (1, "Not every padding")],
    "fair_layout": [
        (plain, "column 0 takes 32"),
        (padded, "no padding"),
        (swizzled, "diagonal takes 32"),
    ],
}
