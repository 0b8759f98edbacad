from numpy import ndarray
import numba
import numpy as np


@numba.njit
def paged_attention(
    query: ndarray, keys: ndarray, values: ndarray, table: ndarray, length: int
) -> ndarray:
    _, size, dim = keys.shape
    top, total, mixed = -np.inf, 0.0, np.zeros(dim)
    for position in range(length):
        block, offset = table[position // size], position % size
        score = 0.0
        for d in range(dim):
            score += query[d] * keys[block, offset, d]
        score /= np.sqrt(dim)
        new_top = max(top, score)
        shrink, weight = np.exp(top - new_top), np.exp(score - new_top)
        top, total = new_top, total * shrink + weight
        for d in range(dim):
            mixed[d] = mixed[d] * shrink + weight * values[block, offset, d]
    for d in range(dim):
        mixed[d] /= total
    return mixed
