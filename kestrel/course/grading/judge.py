"""What runs in a notebook's own kernel: its cells, and a record of each answer and verdict."""

import builtins
import importlib
import json
import os
import pickle
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast, get_args

import psutil
from ipykernel.kernelapp import IPKernelApp
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from kestrel.base.children import kill_group
from kestrel.course.checking.exercise import Exercise, State, Verdict, exercises_of
from kestrel.course.grading.keyboard import KernelWithoutKeyboard, Shell
from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.grading.private import PrivateChecks
from kestrel.course.grading.values import packed
from kestrel.course.reader import today
from kestrel.course.reader.submit import judged, keep

MAX_FEEDBACK = 2000  # characters
RECORDER = "_kestrel_recorder"  # its name in the kernel
NOT_GRADED = "not graded"
REFUSED = "refused"  # a reference answer, by the instructor's check
VALUE = "value"  # an answer, for the grader to judge


@dataclass(frozen=True)
class Brief:
    """What a kernel is told before its first cell. A student's code can read all of it."""

    values: frozenset[str] = frozenset()  # the exercises that the grader judges
    # For the others: the private checks, and the exam's questions by name.
    checks: bytes = pickle.dumps((PrivateChecks(), {}))
    files: tuple[Path, ...] = ()  # that those checks open
    folders: tuple[Path, ...] = ()  # that they run in
    stopped: dict[int, tuple[str, str]] = field(default_factory=dict)  # checks, by their turn
    scratch: Path = Path()
    settings: dict[str, str] = field(default_factory=dict)


class Line:
    """The kernel's end of its socket. Pickles come in, and lines of three strings go out."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.incoming = connection, connection.makefile("rb")
        self.calls: SimpleQueue[Any] = SimpleQueue()  # from a project's bench, to a running cell

    def send(self, kind: str, name: str, text: str) -> None:
        self.connection.sendall(f"{json.dumps([kind, name, text])}\n".encode())

    def close(self) -> None:
        self.incoming.close()
        self.connection.close()


class Recorder:
    """Sends ["start", name, turn] before each check, and [state, name, feedback] after it."""

    def __init__(self, brief: Brief, line: Line) -> None:
        self.brief, self.line, self.turns = brief, line, count()
        self.private, self.questions = pickle.loads(brief.checks)

    def submit(self, day: int, exercise: Exercise, answer: Any) -> Verdict:
        """Stands behind `today.check`."""
        if exercise.name in self.brief.values:
            self._send_value(exercise.name, answer)
            return judged(day, exercise, answer)
        verdict = self._judge(exercise, answer)
        return verdict.adding(keep(day, exercise, answer, verdict)[1])

    def by_name(self, name: str, names: dict[str, Any]) -> None:
        if name in self.brief.values:
            self._send_value(name, names.get(name))
        else:
            self._judge(self._exercise(name), names.get(name))

    def rehearse(self, name: str) -> None:
        """With the reference answer. If the public check fails it, this machine is at fault."""

        def attempt() -> tuple[str, str]:
            exercise = self._exercise(name)
            if (verdict := exercise.judge(exercise.solution)).state != "passed":
                return REFUSED if name in self.questions else NOT_GRADED, verdict.message
            if name in self.private.names():
                verdict = self.private.applied_to(exercise).judge(exercise.solution)
            return "passed" if verdict.state == "passed" else REFUSED, verdict.message

        self._record(name, attempt)

    def _exercise(self, name: str) -> Exercise:
        return self.questions.get(name) or exercises_of(day_of_exercise()[name])[name]

    def _send_value(self, name: str, answer: Any) -> None:
        self._record(name, lambda: (VALUE, packed(answer)))

    def _judge(self, exercise: Exercise, answer: Any) -> Verdict:
        def attempt() -> tuple[str, str]:
            day = None if exercise.name in self.questions else day_of_exercise()[exercise.name]
            verdict = judged(day, self.private.applied_to(exercise), answer)
            return verdict.state, verdict.message

        state, message = self._record(exercise.name, attempt)
        return Verdict(cast(State, state if state in get_args(State) else "not right"), message)

    def _record(self, name: str, attempt: Callable[[], tuple[str, str]]) -> tuple[str, str]:
        self.line.send("start", name, str(turn := next(self.turns)))
        state, message = self.brief.stopped.get(turn) or attempt()
        self.line.send(state, name, message)
        return state, message


def serve(brief: Brief, line: Line) -> None:
    """Be Jupyter's Python kernel, in `brief.scratch`/work, until killed."""
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    os.chdir(brief.scratch / "work")
    os.environ.clear()
    os.environ.update(brief.settings)
    tempfile.tempdir = None
    importlib.invalidate_caches()
    if settings := sys.modules.get("numba.core.config"):
        settings.reload_config()
    for folder in brief.folders:
        folder.mkdir(parents=True, exist_ok=True)
    setattr(builtins, RECORDER, recorder := Recorder(brief, line))
    today.submit = recorder.submit
    address = str(brief.scratch / "kernel.json")
    key = os.urandom(8).hex().encode()
    if sys.platform == "win32":  # where ZeroMQ cannot use a file as its socket
        write_connection_file(address, ip="127.0.0.1", key=key)
    else:
        write_connection_file(address, ip=str(brief.scratch / "k"), transport="ipc", key=key)
    app = IPKernelApp.instance(kernel_class=KernelWithoutKeyboard)
    app.initialize(["-f", address, "--HistoryManager.enabled=False"])
    cast(Shell, app.shell).tell_lost = lambda name: line.send("lost", name, "")
    cells: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(line, cells), daemon=True).start()
    threading.Thread(target=_run_cells, args=(address, line, cells), daemon=True).start()
    app.start()


def _listen(line: Line, cells: SimpleQueue[str]) -> None:
    """The kernel ends with the grader, even in the middle of a cell."""
    try:
        while True:
            match pickle.load(line.incoming):
                case str() as cell:
                    cells.put(cell)
                case call:
                    line.calls.put(call)
    finally:
        kill_group(psutil.Process())


def _run_cells(address: str, line: Line, cells: SimpleQueue[str]) -> None:
    """The client is in here too, so that the grader opens nothing in a student's folder."""
    client = BlockingKernelClient(connection_file=address)
    client.load_connection_file()
    client.start_channels(iopub=False, stdin=False, hb=False, control=False)
    while True:
        client.execute(cells.get(), allow_stdin=False, stop_on_error=False)
        if (reply := client.get_shell_msg()["content"])["status"] == "error":
            line.send("error", reply["ename"], reply["evalue"][:MAX_FEEDBACK])
        line.send("done", "", "")
