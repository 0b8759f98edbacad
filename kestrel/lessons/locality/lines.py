"""From an array's indices to addresses, and from addresses to lines (day 2)."""

import numpy as np

LINE = 64  # bytes. Counts use this everywhere, so that they are the same on every machine.


def addresses_of(array: np.ndarray, start: int = 0) -> np.ndarray:
    """The address of each element, in an array of the same shape, if the first lies at `start`.

    Index the result as a loop indexes the data: `addresses_of(a).T` is a walk down the columns.
    """
    addresses = np.array(start, np.int64)
    for length, stride in zip(array.shape, array.strides, strict=True):
        addresses = addresses[..., None] + stride * np.arange(length)
    return addresses


def count_lines(addresses: np.ndarray, itemsize: int = 1, line: int = LINE) -> int:
    """How many different lines hold the `itemsize` bytes at each of these addresses."""
    first, last = addresses // line, (addresses + itemsize - 1) // line
    spans = [np.minimum(first + more, last) for more in range((itemsize - 1) // line + 2)]
    in_order = np.sort(spans, axis=None)  # many times quicker than np.unique
    return int(np.count_nonzero(np.diff(in_order))) + (in_order.size > 0)
