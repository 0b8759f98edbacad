"""Note the numbers that a check gives an answer, in plain Python, numba or Triton."""

import ctypes
from collections import Counter, defaultdict

import numpy as np
from numba import types
from numba.extending import overload

SEEN = defaultdict(Counter)


def seen(number, value):
    plain = value
    if type(value).__module__.startswith("triton."):  # its interpreter wraps every scalar
        plain = getattr(value, "value", None) if not hasattr(value, "handle") else value.handle.data
        plain = plain.item() if isinstance(plain, np.ndarray) and not value.shape else plain
        plain = None if "pointer" in str(getattr(value, "dtype", "")) else plain
    if isinstance(plain, int | float | np.number | np.bool_) and np.isfinite(float(plain)):
        SEEN[number][plain.item() if isinstance(plain, np.generic) else plain] += 1
    return value


def commonest():
    return {number: values.most_common(1)[0][0] for number, values in SEEN.items()}


see_integer = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(seen)
see_float = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_double)(seen)


@overload(seen)
def _compiled(number, value):
    if not isinstance(value, types.Integer | types.Float):
        return lambda number, value: value
    see = see_integer if isinstance(value, types.Integer) else see_float

    def note(number, value):
        see(number, value)
        return value

    return note
