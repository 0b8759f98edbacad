from kestrel.kernels.cpu.tile import Tile
from numpy import ndarray
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.tile import height
from kestrel.kernels.cpu.memory import prefetch
from kestrel.kernels.cpu.memory import add_outer
from kestrel.kernels.cpu.target import PATH
from kestrel.kernels.cpu.memory import load
from kestrel.kernels.cpu.fused import LANES
from kestrel.kernels.cpu.memory import store


FEW = 4  # rows in the shorter tile, which suits one token's group of heads


ROWS, WIDTH = (12, 32) if PATH == "avx512" else (6, 16)  # a tile of queries by value dimensions


SPAN = 256  # positions per step of the online softmax; it is part of the `numerics` id


PITCH = SPAN + LANES  # of a row of scores, with room for an overhang


@helper
def score(
    zero: Tile,
    queries: ndarray,
    cache: ndarray,
    head: int,
    table: ndarray,
    begin: int,
    end: int,
    scores: ndarray,
) -> None:
    """scores[r, p - begin] = query r . key p, for positions p from `begin` to `end`."""
    _, kv_heads, blocks, size, dim = cache.shape
    position = begin
    while position < end:
        index, offset = divmod(position, size)
        at = (head * blocks + table[index]) * size * dim + offset
        later = (head * blocks + table[min(index + 2, len(table) - 1)]) * size * dim + offset
        sums = zero
        for d in range(dim):
            if height(zero) == FEW:  # decode waits on memory: send for values, and for later keys
                prefetch(cache, kv_heads * blocks * size * dim + at + d * size)
                prefetch(cache, later + d * size)
            sums = add_outer(queries, d * ROWS, 1, ROWS, load(cache, at + d * size, LANES), sums)
        store(scores, position - begin, PITCH, sums)
        position += min(LANES, size - offset)
