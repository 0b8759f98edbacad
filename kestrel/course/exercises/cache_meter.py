"""Count the work that a reader's function does, and stop it if it does too much."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from kestrel.course.checking.watching import watched


class OverLimit(BaseException):
    """Not an Exception, so that a reader's `except Exception` cannot swallow it."""


class Meter:
    """An operation is a line of Python that runs, or whatever else calls `tick`."""

    def __init__(self, limit: float) -> None:
        self.limit, self.count, self.running = limit, 0, False

    def tick(self) -> None:
        self.count += self.running
        if self.running and self.count > self.limit:
            raise OverLimit

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.running:
            return function(*arguments)
        self.running = True
        try:
            return watched(self._trace, function, *arguments)
        finally:
            self.running = False

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self.tick()
        return self._trace
