"""A real Jupyter kernel for one notebook, watched from outside so that it cannot stop the rest."""

import json
import pickle
import select
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from kestrel.base.children import kill_group
from kestrel.course.grading.home import Home
from kestrel.course.grading.judge import Brief
from kestrel.course.grading.launch import environment, launched
from kestrel.course.grading.outputs import NOT_ON_WINDOWS
from kestrel.course.grading.sandbox import NoSandboxError, View
from kestrel.course.grading.values import MOST_BYTES

START_SECONDS = 300
MOST_CHECKS = 1000  # in one cell. Each gives it more time
ENDED = "crashed", "Python stopped while it ran your code."


@dataclass(frozen=True)
class Limits:
    seconds: float = 120  # for each cell, and for each check
    memory: int = 4 << 30  # bytes
    given_up: threading.Event = field(default_factory=threading.Event, compare=False)


class Stopped(Exception):
    """The kernel ended, or had to be ended. The arguments are a result and its feedback."""


class Kernel:
    """All that it sends may have been written by the student's code."""

    def __init__(self, line: socket.socket) -> None:
        self.line, self.received = line, bytearray()
        self.process: psutil.Process | None = None

    def send(self, message: object) -> None:
        self.line.settimeout(START_SECONDS)
        try:
            self.line.sendall(pickle.dumps(message))
        except OSError:
            raise Stopped(*ENDED) from None

    def run(self, code: str, limits: Limits) -> Iterator[list[str]]:
        """Yield the recorder's messages, and last ["error", type, text] if the cell raised."""
        self.send(code)
        for _ in range(2 * MOST_CHECKS):
            if (message := self.receive(limits))[0] == "done":
                return
            yield message
        raise Stopped("timed out", f"It ran over {MOST_CHECKS:,} checks in one cell.")

    def receive(self, limits: Limits) -> list[str]:
        deadline = time.monotonic() + limits.seconds
        while (end := self.received.find(b"\n")) < 0:
            self._watch(limits, deadline)
            if select.select([self.line], [], [], 0.1)[0]:
                more = b""
                with suppress(OSError):
                    more = self.line.recv(1 << 20)
                if not more or len(self.received) > 2 * MOST_BYTES:
                    raise Stopped(*ENDED)
                self.received += more
        text, self.received = self.received[:end], self.received[end + 1 :]
        self._watch(limits, deadline)
        with suppress(ValueError, RecursionError):
            match json.loads(text):
                case [str(), str(), str()] as message:
                    return list(message)
        raise Stopped(*ENDED)

    def _watch(self, limits: Limits, deadline: float) -> None:
        if limits.given_up.is_set():
            raise KeyboardInterrupt
        try:
            used = self.process.memory_info().rss if self.process else 0
        except psutil.NoSuchProcess:
            used = 0  # what it sent before it ended still counts
            if not select.select([self.line], [], [], 0)[0] and b"\n" not in self.received:
                raise Stopped(*ENDED) from None
        if used > limits.memory:
            raise Stopped("crashed", f"It used more than {limits.memory / 2**30:g} GiB.")
        if time.monotonic() > deadline:
            raise Stopped("timed out", f"It was still running after {limits.seconds:g} seconds.")


@contextmanager
def started(
    brief: Brief, files: Mapping[str, Path], home: Home, is_sandboxed: bool, limits: Limits
) -> Iterator[Kernel]:
    """In a new folder that holds copies of `files`. It opens no network port, but on Windows."""
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp()).resolve()
        stack.callback(_remove, scratch)
        for name in "work", "tmp":
            (scratch / name).mkdir()
        for name, path in files.items():
            _copy(path, scratch / "work", name)
        settings = environment(is_sandboxed) | home.settle(scratch / "home")
        settings |= {"MY_KESTREL": "my_kestrel", "TMPDIR": str(scratch / "tmp")}
        settings |= {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1"}  # `!pip install` must change nothing
        view = View(scratch, brief.files, home.writable)
        kernel = Kernel(stack.enter_context(launched(view, is_sandboxed)))
        starting = replace(limits, seconds=START_SECONDS, memory=sys.maxsize)
        kind, _, text = kernel.receive(starting)
        if kind != "pid":
            raise NoSandboxError(text)
        kernel.process = psutil.Process(int(text))
        stack.callback(kill_group, kernel.process)
        kernel.send(replace(brief, scratch=scratch, settings=settings))
        list(kernel.run("", starting))
        yield kernel


def _copy(path: Path, work: Path, name: str) -> None:
    """A zip can name a file as a folder. On Windows, a name may be forbidden, or be a drive."""
    if sys.platform == "win32" and NOT_ON_WINDOWS.search(name):
        return
    with suppress(FileExistsError, NotADirectoryError):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, work / name)


def _remove(scratch: Path) -> None:
    """Not as TemporaryDirectory does: before Python 3.11.8, its chmod follows a student's links."""
    with suppress(RecursionError):
        shutil.rmtree(scratch, ignore_errors=True)
