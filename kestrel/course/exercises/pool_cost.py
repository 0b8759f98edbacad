"""Count the steps that each call to a block pool takes, to tell whether it searches.

A step is a line of Python, or one item that a built-in such as `list.index` passes over. To see
those, the pool's containers are exchanged for ones that count.
"""

import random
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Wrong, attempt
from kestrel.course.checking.watching import watched

BLOCKS, MOST_STEPS = 2048, 300  # a heap written in Python stays well below the limit
SEARCHES = "__contains__", "index", "remove", "find"  # these stop at the first match
PASSES = "count", "sort", "copy", "values", "items", "difference", "__sub__"


class _Meter:
    def __init__(self, pool: Any) -> None:
        self.pool, self.steps = pool, 0
        kinds = list, deque, bytearray, set, dict
        self.counting: dict[type, Any] = {kind: self._counting(kind) for kind in kinds}
        self.array = self._counting_array()

    def call(self, method: str, *block: int) -> Any:
        self._exchange_containers()
        self.steps = 0
        result = watched(self._trace, self._use, method, *block)
        if self.steps > MOST_STEPS:
            call = "`free`" if method == "free" else f"{method}({', '.join(map(str, block))})"
            raise Wrong(
                f"Its answers are right, but in a pool of {BLOCKS:,} blocks, {call} took "
                f"{self.steps:,} steps: it searches. `index`, `count`, `min` and `in` all go "
                "through a list item by item. What could the pool remember, so as not to look?"
            )
        return result

    def _use(self, method: str, *block: int) -> Any:
        return self.pool.free if method == "free" else getattr(self.pool, method)(*block)

    def _trace(self, frame: Any, event: str, _: Any) -> Any:
        self.steps += event == "line"
        return None if frame.f_code.co_filename == __file__ else self._trace

    def _exchange_containers(self) -> None:
        made: dict[int, Any] = {}  # two names for one list must stay one list
        names = [*getattr(self.pool, "__dict__", ()), *getattr(self.pool, "__slots__", ())]
        for name, value in [(name, getattr(self.pool, name, None)) for name in names]:
            if type(value) is np.ndarray:
                setattr(self.pool, name, value.view(self.array))
            elif counting := self.counting.get(type(value)):
                setattr(self.pool, name, made.setdefault(id(value), counting(value)))

    def _counting(self, kind: Any) -> type:
        def one_by_one(items: Any) -> Iterator[Any]:
            for item in kind.__iter__(items):
                self.steps += 1
                yield item

        def counted(name: str) -> Any:
            def method(items: Any, *arguments: Any, **named: Any) -> Any:
                self.steps += len(items) if name in PASSES else _distance(kind, items, *arguments)
                return getattr(kind, name)(items, *arguments, **named)

            return method

        names = PASSES if kind in (set, dict) else PASSES + SEARCHES
        methods = {name: counted(name) for name in names if hasattr(kind, name)}
        return type(kind.__name__, (kind,), methods | {"__iter__": one_by_one})

    def _counting_array(self) -> type:
        def look_up(array: Any, name: str) -> Any:
            if name in ("argmin", "argmax", "nonzero", "tolist"):
                self.steps += len(array)
            return np.ndarray.__getattribute__(array, name)

        def operate(array: Any, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
            self.steps += array.size
            if "out" in named:
                named["out"] = tuple(map(np.asarray, named["out"]))
            return getattr(ufunc, method)(*map(np.asarray, inputs), **named)

        def function(array: Any, *call: Any) -> Any:
            self.steps += array.size
            return np.ndarray.__array_function__(array, *call)

        methods = {"__array_ufunc__": operate, "__array_function__": function}
        return type("ndarray", (np.ndarray,), methods | {"__getattribute__": look_up})


def _distance(kind: Any, items: Any, wanted: Any, *limits: int) -> int:
    start = limits[0] if limits else 0
    try:
        return int(kind.index(items, wanted, *limits)) + 1 - start
    except ValueError:
        return len(items) - start


def require_no_search(make: Any) -> None:
    """Fill a large pool, use it while it is almost full, and empty it in a random order."""
    meter, chance, held = _Meter(attempt(make, BLOCKS, 4)), random.Random(20), []
    for _ in range(BLOCKS):
        meter.call("free")
        held.append(block := meter.call("allocate"))
        meter.call("share", block)
        meter.call("release", block)
    for block in chance.sample(held, 50):
        meter.call("release", block)
        meter.call("allocate")
    for block in chance.sample(held, BLOCKS):
        meter.call("release", block)
