from numpy import ndarray
from kestrel.kernels.cpu.target import row_kernel
from numba import prange
from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.memory import store_part


LANES = 16  # the same on every CPU, because it fixes the order in which a row is summed


@row_kernel
def rope(heads: ndarray, count: int, positions: ndarray, angles: ndarray) -> None:
    """Rotate each token's first `count` heads in place, by the angles of its position."""
    tokens, total, dim = heads.shape
    half = dim // 2
    for token in prange(tokens):
        for i in range(0, half, LANES):
            cos = load_part(angles, positions[token] * dim + i, LANES, half - i)
            sin = load_part(angles, positions[token] * dim + half + i, LANES, half - i)
            for head in range(count):
                at = (token * total + head) * dim + i
                a, b = (
                    load_part(heads, at, LANES, half - i),
                    load_part(heads, at + half, LANES, half - i),
                )
                store_part(heads, at, 0, a * cos - b * sin, 1, half - i)
                store_part(heads, at + half, 0, b * cos + a * sin, 1, half - i)


rope_kernel = rope
