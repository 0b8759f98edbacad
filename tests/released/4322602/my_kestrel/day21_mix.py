from kestrel.kernels.cpu.tile import Tile
from numpy import ndarray
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.target import PATH
from kestrel.kernels.cpu.tile import height
from kestrel.kernels.cpu.memory import prefetch
from kestrel.kernels.cpu.memory import load
from kestrel.kernels.cpu.memory import add_outer
from kestrel.kernels.cpu.fused import LANES
from kestrel.kernels.cpu.memory import store


ROWS, WIDTH = (12, 32) if PATH == "avx512" else (6, 16)  # a tile of queries by value dimensions


FEW = 4  # rows in the shorter tile, which suits one token's group of heads


SPAN = 256  # positions per step of the online softmax; it is part of the `numerics` id


PITCH = SPAN + LANES  # of a row of scores, with room for an overhang


@helper
def mix(
    zero: Tile,
    weights: ndarray,
    cache: ndarray,
    head: int,
    table: ndarray,
    begin: int,
    end: int,
    parts: ndarray,
) -> None:
    """parts[r] = the sum of weights[r, p - begin] * value p, over positions p in order."""
    _, kv_heads, blocks, size, dim = cache.shape
    first, last = begin // size, (end - 1) // size
    for d in range(0, dim, WIDTH):
        sums = zero
        for index in range(first, last + 1):
            at = ((kv_heads + head) * blocks + table[index] - index) * size * dim + d
            ahead = table[min(index + last + 1 - first, len(table) - 1)]
            later = (head * blocks + ahead - index) * size * dim + d
            for position in range(max(begin, index * size), min(end, (index + 1) * size)):
                if height(zero) == FEW:  # keep the memory busy: send for the next span's keys
                    prefetch(cache, later + position * dim)
                value = load(cache, at + position * dim, WIDTH)
                sums = add_outer(weights, position - begin, PITCH, ROWS, value, sums)
        store(parts, d, parts.shape[1], sums)
