"""Find out which of the reader's parts raised, and stop one that never returns."""

import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

from kestrel.course.language.speaking import translate
from kestrel.course.reader import saved

MOST_SECONDS = 10  # for one step
LEAST_EVENTS = 2000  # calls and turns of a loop. With fewer, it is the device that is slow
MONITORING: Any = vars(sys).get("monitoring")  # the browser's Python has it
TOOL = 3


class Hang(BaseException):
    """Not an `Exception`: the engine, or the part itself, would catch that and go on."""


class PartFault(Exception):
    def __init__(self, names: Sequence[str], what: str) -> None:
        super().__init__(f"{', '.join(names)} {translate(what)}")
        self.names, self.what = names, what

    @property
    def reason(self) -> str:
        """Why the part does not run."""
        return translate("it {}").format(translate(self.what))


def part_of(file: str) -> str | None:
    """The name of the exercise, if this is a file of `my_kestrel/`."""
    path = Path(file)
    return path.stem.partition("_")[2] if path.parent == saved.folder() else None


def fault_of(error: BaseException, suspects: Sequence[str]) -> PartFault:
    """Blame the part that was called last, of those that were running when it was raised.

    If none was, any of them may have caused it.
    """
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (name := part_of(frame.filename)) and name in suspects:
            line, at = frame.line, frame.lineno
            if isinstance(error, Hang):
                late = f"did not return in {MOST_SECONDS} s."
                return PartFault([name], f"{late} It was at `{line}`, line {at} of its file.")
            what = f"raised {_described(error)}, at `{line}`, line {at} of its file."
            return PartFault([name], what)
    if isinstance(error, Hang):
        return PartFault(suspects, "made the engine never end its step.")
    return PartFault(suspects, f"made the engine raise {_described(error)}.")


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}".rstrip(":. ")


class Deadline:
    """Python reports each call and each loop in the reader's files. Other code runs unwatched."""

    def __init__(self) -> None:
        self._end, self._events = float("inf"), 0
        self._folder = str(saved.folder())
        MONITORING.use_tool_id(TOOL, "deadline")
        events = MONITORING.events.JUMP, MONITORING.events.PY_START
        for event in events:
            MONITORING.register_callback(TOOL, event, self._check)
        MONITORING.set_events(TOOL, sum(events))

    @contextmanager
    def running(self) -> Iterator[None]:
        self._end, self._events = time.monotonic() + MOST_SECONDS, 0
        try:
            yield
        finally:
            self._end = float("inf")

    def _check(self, code: CodeType, *place: int) -> object:
        if not code.co_filename.startswith(self._folder):
            return MONITORING.DISABLE
        self._events += 1
        if self._events > LEAST_EVENTS and time.monotonic() > self._end:
            raise Hang
        return None
