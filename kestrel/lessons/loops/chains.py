"""Count how many of a dot product's additions must wait for one another (day 9)."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Sum:
    """Stands in for a number, and remembers how it was made."""

    terms: tuple[str, ...]  # such as "a[0] * b[0]"
    chain: int = 0  # the most additions on any path that leads here

    __array_ufunc__ = None  # so that a NumPy number leaves the arithmetic to this class

    def __add__(self, other: Any) -> "Sum":
        other = other if isinstance(other, Sum) else Sum((str(other),) if other else ())
        return Sum(self.terms + other.terms, max(self.chain, other.chain) + 1)

    __radd__ = __add__

    def __mul__(self, other: "Sum") -> "Sum":
        if not isinstance(other, Sum):
            return NotImplemented
        terms = (" * ".join(sorted((x, y))) for x in self.terms for y in other.terms)
        return Sum(tuple(terms), max(self.chain, other.chain))


def on_symbols(dot: Any, length: int) -> Sum:
    """Run `dot` in Python, on two arrays whose elements are names."""
    a, b = (np.array([Sum((f"{name}[{i}]",)) for i in range(length)]) for name in "ab")
    result = getattr(dot, "py_func", dot)(a, b)
    return result if isinstance(result, Sum) else Sum((str(result),) if result != 0 else ())
