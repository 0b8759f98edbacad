"""Keys and values in 8 bits, with a scale for each token and head (appendix 32).

A token's scales depend on that token alone, so a block's bytes do not depend on the batch. Day 21's
`score` and `mix` read the codes as they are: a key's scale multiplies its score afterwards, and a
value's scale multiplies its weight beforehand.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.fused import LANES
from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.storage import reserve
from kestrel.kernels.cpu.target import row_kernel
from kestrel.kernels.cpu.tile import maximum, zeros
from kestrel.kernels.quantised.rounding import largest


@row_kernel
def write_kv(heads: ndarray, slots: ndarray, codes: ndarray, scales: ndarray) -> None:
    """`codes` is laid out as day 21's cache is. `scales` is [2, KV heads, blocks, block_size]."""
    _, kv_heads, _, size, dim = codes.shape
    count, flat = heads.shape[1], codes.reshape(2, kv_heads, -1, size * dim)
    for token in prange(len(slots)):
        block, offset = divmod(slots[token], size)
        for index in range(2 * kv_heads):
            (half, head), source = divmod(index, kv_heads), count - 2 * kv_heads + index
            tops = zeros(1, LANES)
            for d in range(0, dim, LANES):
                values = load_part(heads, (token * count + source) * dim + d, LANES, dim - d)
                tops = maximum(tops, maximum(values, 0 - values)) + 0 * values
            scales[half, head, block, offset] = scale = largest(tops) / np.float32(127)
            target, inverse = flat[half, head, block], np.float32(1) / scale
            at, stride = (offset * dim, 1) if half else (offset, size)
            for d in range(dim):
                target[at + d * stride] = np.rint(heads[token, source, d] * inverse)


class Layer(NamedTuple):
    """One layer's KV."""

    codes: ndarray
    scales: ndarray


class Layers(list[Layer]):
    def __init__(self, codes: ndarray, scales: ndarray) -> None:
        super().__init__(map(Layer, codes, scales))
        self.codes, self.scales = codes, scales


class ByteKV:
    """A block is its codes, and then its scales."""

    name, numerics = "int8", "/kv-int8-1"  # raise the number when a code can change

    def new(self, shape: tuple[int, ...]) -> Layers:
        return Layers(reserve(shape, np.int8), reserve(shape[:-1], np.float32))

    def copy_block(self, kv: Layers, block: int) -> Callable[[], ndarray]:
        parts = [whole[:, :, :, block].view(np.uint8).ravel() for whole in (kv.codes, kv.scales)]
        return np.concatenate(parts).ravel

    def fill_block(self, kv: Layers, block: int, data: ndarray) -> None:
        codes, scales = kv.codes[:, :, :, block], kv.scales[:, :, :, block]
        codes[...] = data[: codes.size].view(np.int8).reshape(codes.shape)
        scales[...] = data[codes.size :].view(np.float32).reshape(scales.shape)

    def write(self, heads: ndarray, slots: ndarray, cache: Layer) -> None:
        write_kv(heads, slots, *cache)

    def with_scales(self, cache: Layer) -> Layer:
        return cache
