"""Carry an answer that is a value out of a kernel. Reading it back runs none of its code."""

import json
from collections import deque
from collections.abc import Callable, KeysView, ValuesView
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from operator import index
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import brief

MOST_BYTES = 4_000_000
COLLECTIONS = list, tuple, set, frozenset


@dataclass(frozen=True)
class Other:
    """Stands for what is not plain data, such as a function where a number was asked for."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _array(dtype: str, items: Any) -> Any:
    if np.dtype(dtype).kind not in "biufcU" or np.dtype(dtype).itemsize > 4096:
        raise ValueError(dtype)
    return np.array(items, dtype)


MAKERS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: lambda *items, kind=kind: kind(items) for kind in COLLECTIONS},
    "dict": lambda *pairs: dict(pairs),
    "...": lambda: ...,
    "bytes": bytes.fromhex,
    "complex": complex,
    "Decimal": Decimal,
    "Fraction": lambda above, below: Fraction(index(above), index(below)),
    "array": _array,
    "scalar": lambda dtype, item: _array(dtype, item)[()],
    "other": lambda text: Other(str(text)),
}


def _tree(value: Any) -> Any:
    """A JSON scalar, or a list of a maker's name and its arguments."""
    match value:
        case np.ndarray() | np.generic() if value.dtype.kind in "biufcU":
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return [kind, value.dtype.str, _tree(value.tolist())]
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return ["dict", *map(_tree, value.items())]
        case bytes():
            return ["bytes", value.hex()]
        case complex():
            return ["complex", value.real, value.imag]
        case Decimal():
            return ["Decimal", str(value)]
        case Fraction():
            return ["Fraction", value.numerator, value.denominator]
    for collection in COLLECTIONS:
        if isinstance(value, collection):
            return [collection.__name__, *map(_tree, value)]
    if isinstance(value, range | deque | KeysView | ValuesView) and len(value) < MOST_BYTES:
        return ["list", *map(_tree, value)]
    if hasattr(type(value), "__array__") and not isinstance(value, np.ndarray | np.generic):
        return _tree(np.asarray(value))  # such as a tensor
    if value is ...:
        return ["..."]
    raise TypeError(type(value).__name__)


def packed(value: Any) -> str:
    """Plain data comes back as it is. Anything else, or too much of it, comes back as `Other`."""
    try:
        if len(text := json.dumps(_tree(value))) <= MOST_BYTES:
            return text
    except (OverflowError, RuntimeError, TypeError, ValueError):
        pass
    return json.dumps(["other", f"a {type(value).__name__}" if callable(value) else brief(value)])


def unpacked(text: str) -> Any:
    def made(tree: Any) -> Any:
        return MAKERS[tree[0]](*map(made, tree[1:])) if isinstance(tree, list) else tree

    try:
        return made(json.loads(text))
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        return Other("something that cannot be read")


def is_value(answer: Any) -> bool:
    return answer is not None and not isinstance(unpacked(packed(answer)), Other)
