import numpy as np

from kestrel.lessons.gpu.banks import padded, plain, swizzled
from kestrel.lessons.gpu.toolkit import tl, triton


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
    "tile_product": [(last_step_only, "adds to the sums"), (sums_in_memory, "in a variable")],
    "turns_with_forty": [(4, "How many lanes"), (1, "Not every padding")],
    "fair_layout": [
        (plain, "column 0 takes 32"),
        (padded, "no padding"),
        (swizzled, "diagonal takes 32"),
    ],
}
