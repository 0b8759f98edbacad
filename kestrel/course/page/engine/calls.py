"""Record what one of the reader's parts is asked while the engine runs, and what it does."""

import re
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from kestrel.cache.tree import Entry
from kestrel.course.language.speaking import translate
from kestrel.course.page.engine.blame import MONITORING
from kestrel.engine.request import Request
from kestrel.kernels.interface import Batch, Span

TOOL = 4
MOST_SHOWN, MOST_READ = 8, 2000  # calls
Facts = Callable[[], Mapping[str, object]]


class Calls:
    """`facts` gives the engine's state by name. A call's effect is what it changes there."""

    def __init__(self, file: str, facts: Facts, numbers: Mapping[Request, int]) -> None:
        self.file, self.facts, self.numbers = file, facts, numbers
        self.count, self.step = 0, 0
        self._seen: dict[tuple[str, str, str], int] = {}  # call, result and effect: the first step
        self._open: tuple[FrameType, str, Mapping[str, object]] | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        events = MONITORING.events
        callbacks = {events.PY_START: self._enter, events.PY_RETURN: self._leave}
        callbacks[events.PY_YIELD] = self._leave
        MONITORING.use_tool_id(TOOL, "calls")
        for event, callback in callbacks.items():
            MONITORING.register_callback(TOOL, event, callback)
        MONITORING.set_events(TOOL, sum(callbacks))
        try:
            yield
        finally:
            MONITORING.free_tool_id(TOOL)

    def shown(self) -> list[dict[str, object]]:
        """Calls that differ, in order. Each function and each kind of effect gets its turn."""
        turns: dict[object, int] = {}
        ranked = []
        for order, (call, result, effect) in enumerate(self._seen):
            kind = call.partition("(")[0], tuple(x.split(":")[0] for x in effect.split("\n"))
            turns[kind] = turns.get(kind, 0) + 1
            ranked.append((turns[kind], not effect, order, call, result, effect))
        return [
            {
                "step": self._seen[call, result, effect],
                "call": call,
                "result": result,
                "effect": effect,
            }
            for _, _, _, call, result, effect in sorted(
                sorted(ranked)[:MOST_SHOWN], key=lambda x: x[2]
            )
        ]

    def _enter(self, code: CodeType, offset: int) -> object:
        if code.co_filename != self.file or "<" in code.co_qualname:
            return MONITORING.DISABLE
        frame = sys._getframe(1)
        if not (frame.f_back and frame.f_back.f_code.co_filename == self.file):
            self.count += 1
            if self.count <= MOST_READ:
                given = [frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]]
                given = given[code.co_varnames[:1] == ("self",) and "." in code.co_qualname :]
                call = f"{code.co_qualname}({', '.join(map(self._brief, given))})"
                self._open = frame, call, self.facts()
        return None

    def _leave(self, code: CodeType, offset: int, result: object) -> object:
        if code.co_filename != self.file:
            return MONITORING.DISABLE
        if self._open and self._open[0] is sys._getframe(1):
            (_, call, before), self._open = self._open, None
            changes = [
                f"{translate(name)}: {self._brief(before[name])} → {self._brief(value)}"
                for name, value in self.facts().items()
                if name in before and before[name] != value
            ]
            gave = "" if result is None else self._brief(result)
            self._seen.setdefault((call, gave, "\n".join(changes)), self.step)
        return None

    def _brief(self, value: Any) -> str:
        match value:
            case Request():
                return translate(f"request {self.numbers.get(value, '?')}")
            case Entry():
                return translate(f"entry of block {value.block}")
            case Span():
                return f"Span({len(value.token_ids)} tokens from {value.start})"
            case Batch():
                return f"Batch({len(value.token_ids)} tokens, {len(value.starts) - 1} sequences)"
            case np.ndarray():
                return f"array{list(value.shape)}"
            case bytes():
                return f"{value[:3].hex()}…"
            case list() | tuple() if not hasattr(value, "_fields"):
                items = [
                    *map(self._brief, value[:6]),
                    *[f"… {len(value)} in all"] * (len(value) > 6),
                ]
                return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(items))
            case float() | np.floating():
                return f"{value:.3g}"
            case int() | np.integer() | None:
                return str(value)
            case str():
                return reprlib.repr(value)
        last_word = re.sub(r".*(?=[A-Z])", "", type(value).__name__).lower()  # "scheduler", "cache"
        return str(getattr(value, "__name__", last_word))
