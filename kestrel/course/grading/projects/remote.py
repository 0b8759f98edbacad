"""The grader's end of its calls to a student's solution. Only plain data comes back."""

import base64
import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kestrel.course.grading.judge import MAX_FEEDBACK
from kestrel.course.grading.kernel import Kernel, Limits, Stopped

MOST_INTEGERS = 5_000_000  # before one reply: more than a clock's reads, or an order's strips
GARBLED = "Its reply to the bench is not of the form that the brief gives."


class Raised(ValueError):
    """The student's code raised an exception, which the message describes."""


class Remote:
    """`limits.seconds` is the time for each run of the bench, such as one seed's traffic."""

    def __init__(self, kernel: Kernel, limits: Limits) -> None:
        self.kernel, self.limits, self.pieces = kernel, limits, bytearray()
        self.start_run()

    def start_run(self) -> None:
        self.seconds_left = self.limits.seconds

    def call(self, method: str, *arguments: Any, asked: Callable[[], object] | None = None) -> Any:
        """One of `Entrant`'s. While it runs, it may ask for what `asked` returns."""
        self.pieces.clear()
        self.kernel.send((method, arguments))
        while True:
            kind, name, text = self._receive()
            if kind == "reply":
                return json.loads(text)
            if kind in ("raised", "error"):
                raise Raised(f"It raised {name}: {text}"[:MAX_FEEDBACK])
            if kind == "ask" and asked:
                self.kernel.send(asked())
            elif kind == "integers" and len(self.pieces) < 8 * MOST_INTEGERS:
                self.pieces += base64.b64decode(text)
            else:
                raise ValueError(GARBLED)

    def integers(self) -> np.ndarray:
        """Those that were sent since the last time."""
        sent, self.pieces = self.pieces, bytearray()
        return np.frombuffer(sent, "<i8")

    def _receive(self) -> list[str]:
        start = time.monotonic()
        try:
            return self.kernel.receive(replace(self.limits, seconds=self.seconds_left))
        except Stopped as stop:
            if stop.args[0] != "timed out":
                raise
            said = f"One run of the bench was still going after {self.limits.seconds:g} seconds."
            raise Stopped("timed out", said) from None
        finally:
            self.seconds_left -= time.monotonic() - start
