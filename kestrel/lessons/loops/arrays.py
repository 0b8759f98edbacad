"""Arrays to experiment on (day 7)."""

import math

import numpy as np
from numpy.typing import DTypeLike

from kestrel.lessons.locality.lines import LINE


def aligned(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. NumPy's own may not, and timings would wander."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    raw = np.zeros(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    """Aligned float32 numbers, drawn evenly from -1 to 1."""
    values = aligned(*shape)
    np.random.default_rng([seed, *shape]).random(dtype=np.float32, out=values)
    values *= 2
    values -= 1
    return values
