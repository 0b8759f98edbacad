"""The vector primitives again, in NumPy, with every address checked and every call counted.

The real ones check nothing, so a wrong address would end the reader's Python process.
"""

from collections import Counter
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.course.checking.extract import plain
from kestrel.course.reader.compiled import rebuilt
from kestrel.kernels.cpu import memory, tile
from kestrel.lessons.loops.bf16 import from_bf16, to_bf16

MOST_CALLS = 20_000


class CheckedTiles:
    """A tile is an array of [rows, lanes]."""

    def __init__(self) -> None:
        self.calls = Counter[str]()

    def version_of(self, function: Any) -> Any:
        """`function` as plain Python on these primitives. `prange` goes backwards."""
        stand_ins: dict[int, Any] = {id(numba.prange): lambda *span: reversed(range(*span))}
        for module in (memory, tile):
            ours = {name: getattr(self, name) for name in vars(module) if name in vars(type(self))}
            ours = {name: method for name, method in ours.items() if not name.startswith("_")}
            stand_ins |= {id(getattr(module, name)): method for name, method in ours.items()}
            stand_ins[id(module)] = SimpleNamespace(**ours)
        copy = rebuilt(function, wrap=plain)
        space = copy.__globals__
        space |= {name: stand_ins[id(x)] for name, x in space.items() if id(x) in stand_ins}
        return copy

    def _at(self, call: str, array: ndarray, at: int, count: int = 1) -> ndarray:
        self.calls[call] += 1
        if self.calls[call] > MOST_CALLS:
            raise RuntimeError(f"`{call}` was called {MOST_CALLS:,} times. Does the loop end?")
        if not 0 <= at <= array.size - count:
            raise IndexError(f"`{call}` reached element {at + count - 1} of only {array.size}.")
        return array.reshape(-1)[at : at + count]

    def load(self, array: ndarray, at: int, lanes: int) -> ndarray:
        """A vector that starts inside the array may overhang its end."""
        found = self._at("load", array, at, max(1, min(lanes, array.size - at)))
        vector = np.full((1, lanes), np.nan, np.float32)
        vector[0, : len(found)] = from_bf16(found) if array.dtype == np.uint16 else found
        return vector

    def add_outer(
        self, array: ndarray, at: int, stride: int, rows: int, vector: ndarray, sums: ndarray
    ) -> ndarray:
        if vector.shape[1] != sums.shape[1]:
            raise TypeError(f"the vector has {vector.shape[1]} lanes, and `sums` {sums.shape[1]}.")
        places = at + np.minimum(np.arange(len(sums)), rows - 1) * stride
        self._at("add_outer", array, places.min(), places.max() - places.min() + 1)
        return sums + array.reshape(-1)[places, None] * vector

    def store(self, array: ndarray, at: int, stride: int, tile: ndarray) -> None:
        self.store_part(array, at, stride, tile, *tile.shape)

    def store_part(
        self, array: ndarray, at: int, stride: int, tile: ndarray, rows: int, lanes: int
    ) -> None:
        for r, row in enumerate(tile[:rows, :lanes]):
            self._at("store", array, at + r * stride, len(row))[:] = row

    def put(self, array: ndarray, at: int, value: float) -> None:
        number = np.array([value], np.float32)
        self._at("put", array, at)[:] = to_bf16(number) if array.dtype == np.uint16 else number

    def prefetch(self, array: ndarray, at: int) -> None:
        """Any address is harmless."""

    def zeros(self, rows: int, lanes: int) -> ndarray:
        return np.zeros((rows, lanes), np.float32)

    def height(self, tile: ndarray) -> int:
        return len(tile)
