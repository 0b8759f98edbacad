"""Mark one notebook from outside its process, so that nothing it does can stop the rest."""

import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.grading.judge import judge_cells
from kestrel.course.grading.notebook import Cell

Mark = tuple[str, str]  # the result, and the feedback


@dataclass(frozen=True)
class Limits:
    seconds: float = 120  # for each exercise
    memory: int = 4 << 30  # bytes


class Stopped(Exception):
    """The process ended, or had to be ended. The arguments are a `Mark`."""


def mark(cells: list[Cell], day: int, checks: Path | None, limits: Limits) -> dict[str, Mark]:
    """An exercise that kills the process loses its own mark. The rest get a new process."""
    names = list(exercises_of(day))
    marks: dict[str, Mark] = {}
    while pending := [name for name in names if name not in marks]:
        running = None
        try:
            for state, name, *feedback in _messages(cells, day, pending, checks, limits):
                running = name if state == "start" else None
                if state != "start":
                    marks[name] = state, feedback[0]
        except Stopped as stopped:
            # Between exercises only imports and definitions run, and every later one needs those.
            blamed = [running] if running in pending else [n for n in pending if n not in marks]
            marks |= dict.fromkeys(blamed, stopped.args)
    return {name: marks[name] for name in names}


def _messages(
    cells: list[Cell], day: int, names: list[str], checks: Path | None, limits: Limits
) -> Iterator[list[str]]:
    context = get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    with inbox, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        child = context.Process(
            target=judge_cells, args=(cells, day, names, checks, folder, outbox)
        )
        child.start()
        outbox.close()
        watched = psutil.Process(child.pid)
        try:
            unmarked = set(names)
            while unmarked:
                message = _next_message(inbox, watched, limits)
                unmarked -= set() if message[0] == "start" else {message[1]}
                yield message
            child.join(2)  # killed while it tidies up, it would leave a warning behind
        except (EOFError, psutil.NoSuchProcess):
            child.join(1)
            raise Stopped("crashed", f"Python stopped, with exit code {child.exitcode}.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(watched.pid, signal.SIGKILL)
            child.kill()
            child.join()


def _next_message(inbox: Connection, child: psutil.Process, limits: Limits) -> list[str]:
    deadline = time.monotonic() + limits.seconds
    while not inbox.poll(0.1):
        if time.monotonic() > deadline:
            raise Stopped("timed out", f"It was still running after {limits.seconds:g} seconds.")
        if child.memory_info().rss > limits.memory:
            raise Stopped("crashed", f"It used more than {limits.memory / 2**30:g} GiB of memory.")
    return json.loads(inbox.recv_bytes())
