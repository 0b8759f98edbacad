from numpy import ndarray
from kestrel.kernels.cpu.target import row_kernel
from numba import prange
from kestrel.kernels.cpu.memory import put


@row_kernel
def write_kv(heads: ndarray, slots: ndarray, cache: ndarray) -> None:
    """Store each token's keys and values in its slot."""
    _, kv_heads, blocks, size, dim = cache.shape
    first = heads.shape[1] - 2 * kv_heads
    for token in prange(len(slots)):
        slot = slots[token]
        for head in range(kv_heads):
            key = (head * blocks + slot // size) * size * dim + slot % size
            value = ((kv_heads + head) * blocks * size + slot) * dim
            for d in range(dim):
                put(cache, key + d * size, heads[token, first + head, d])
            for d in range(dim):  # these are side by side, so LLVM rounds a vector at a time
                put(cache, value + d, heads[token, first + kv_heads + head, d])
