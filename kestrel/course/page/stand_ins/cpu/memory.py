"""`kernels/cpu/memory.py` in NumPy.

As in the real one, `at` may lead out of a view and into the larger array around it. The checks
use that to catch a loop that strays. To go beyond the larger array raises IndexError.
"""

import numpy as np
from numpy import ndarray

from .tile import Tile, multiply_add, numbers_of

FLOAT, BF16, CODE = map(np.dtype, (np.float32, np.uint16, np.int8))


def _elements(
    array: ndarray, at: int, count: int, kinds: tuple[np.dtype, ...], may_overhang: bool = False
) -> ndarray:
    """A view of `count` elements, or of fewer if they may overhang the end of the memory."""
    if not isinstance(array, ndarray):
        if hasattr(array, "__array_ufunc__"):  # a traced array. The real functions raise this too
            raise NotImplementedError("the vector type cannot be traced.")
        raise TypeError(f"the first argument must be an array, not {type(array).__name__}.")
    if array.dtype not in kinds or not array.flags.c_contiguous:
        raise TypeError(f"the array must be contiguous, and hold {' or '.join(map(str, kinds))}.")
    if count < 0:
        raise ValueError(f"the number of lanes is {count}, which is less than 0.")
    if 0 <= at <= array.size - count:
        return array.ravel()[at : at + count]
    memory, start = _memory_around(array)
    if not 0 <= start + at <= len(memory) - min(count, 1 if may_overhang else count):
        raise IndexError(f"it reached elements {at} to {at + count - 1} of only {array.size}.")
    return memory[start + at : start + at + count]


def _memory_around(array: ndarray) -> tuple[ndarray, int]:
    """All the elements of the array that owns this one's memory, and where this one starts."""
    owner = array.base
    if not isinstance(owner, ndarray) or not owner.flags.c_contiguous:
        return array.ravel(), 0
    start, odd = divmod(array.ctypes.data - owner.ctypes.data, array.itemsize)
    return np.frombuffer(owner, array.dtype, (owner.nbytes - odd) // array.itemsize, odd), start


def _read(array: ndarray, at: int, lanes: int) -> ndarray:
    """Lanes that overhang the end of the memory are NaN."""
    found = _elements(array, at, lanes, (FLOAT, BF16, CODE), may_overhang=True)
    row = (
        (found.astype(np.uint32) << 16).view(FLOAT) if found.dtype == BF16 else found.astype(FLOAT)
    )
    return row if len(row) == lanes else np.append(row, np.full(lanes - len(row), np.nan, FLOAT))


def load(array: ndarray, at: int, lanes: int) -> Tile:
    return Tile(_read(array, at, lanes)[None])


def load_pairs(array: ndarray, at: int, lanes: int) -> tuple[Tile, Tile]:
    both = _read(array, at, 2 * lanes)
    return Tile(both[None, 0::2]), Tile(both[None, 1::2])


def load_like(array: ndarray, at: int, stride: int, like: Tile) -> Tile:
    rows, lanes = numbers_of(like).shape
    return Tile(np.array([_read(array, at + r * stride, lanes) for r in range(rows)]))


def load_part(array: ndarray, at: int, lanes: int, count: int) -> Tile:
    vector, found = np.zeros((1, lanes), FLOAT), _elements(array, at, min(lanes, count), (FLOAT,))
    vector[0, : len(found)] = found
    return Tile(vector)


def store(array: ndarray, at: int, stride: int, tile: Tile) -> None:
    store_part(array, at, stride, tile, *numbers_of(tile).shape)


def store_part(array: ndarray, at: int, stride: int, tile: Tile, rows: int, lanes: int) -> None:
    for r, row in enumerate(numbers_of(tile)[: max(rows, 0)]):
        _elements(array, at + r * stride, min(lanes, len(row)), (FLOAT,))[:] = row[:lanes]


def add_outer(array: ndarray, at: int, stride: int, rows: int, vector: Tile, sums: Tile) -> Tile:
    right, before = numbers_of(vector)[0], numbers_of(sums)
    height, lanes = before.shape
    if len(right) != lanes:
        raise TypeError(f"the vector has {len(right)} lanes, and `sums` {lanes}.")
    if rows >= height and stride > 0:
        left = _elements(array, at, (height - 1) * stride + 1, (FLOAT,))[::stride]
    else:
        steps = [min(r, rows - 1) * stride for r in range(height)]
        low, high = min(steps), max(steps)
        left = _elements(array, at + low, high - low + 1, (FLOAT,)).take([x - low for x in steps])
    return Tile(multiply_add(left[:, None], right, before))


def outer(array: ndarray, at: int, stride: int, rows: int, vector: Tile, like: Tile) -> Tile:
    """Adding -0 changes nothing, not even the sign of a zero."""
    return add_outer(array, at, stride, rows, vector, Tile(np.full_like(numbers_of(like), -0.0)))


def prefetch(array: ndarray, at: int) -> None:
    """It changes no value, and any address is harmless."""


def put(array: ndarray, at: int, value: float) -> None:
    place, number = _elements(array, at, 1, (FLOAT, BF16)), np.float32(value)
    if array.dtype == FLOAT:
        place[0] = number
    else:
        bits = int(number.view(np.uint32))
        place[0] = (bits if np.isnan(number) else bits + 0x7FFF + (bits >> 16 & 1)) >> 16
