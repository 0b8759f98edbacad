"""What runs in a notebook's own kernel: a record of each verdict, with the private checks added."""

import builtins
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast, get_args

import IPython.paths
from ipykernel.kernelapp import IPKernelApp

from kestrel.course.checking.exercise import Exercise, State, Verdict, exercises_of
from kestrel.course.grading.exam import read_exam
from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.grading.private import read_checks
from kestrel.course.reader import today
from kestrel.course.reader.submit import judged, keep

MAX_FEEDBACK = 2000  # characters
RECORDER = "_kestrel_recorder"  # its name in the kernel
NOT_GRADED = "not graded"
REFUSED = "refused"  # a reference answer, by a private check


@dataclass(frozen=True)
class Brief:
    """What a kernel is told before its first cell."""

    checks: Path | None
    exam: Path | None
    paper: str  # whose draw of the exam
    stopped: dict[int, tuple[str, str]]  # checks that ended an earlier kernel, by their turn


class Recorder:
    """Sends ["start", name, turn] before each check, and [state, name, feedback] after it."""

    def __init__(self, brief: Brief, out: Connection) -> None:
        self.brief, self.out, self.turns = brief, out, count()
        self.private = read_checks(brief.checks)
        self.questions = read_exam(brief.exam).exercises(brief.paper) if brief.exam else {}

    def submit(self, day: int, exercise: Exercise, answer: Any) -> Verdict:
        """Stands behind `today.check`."""
        verdict = self._judge(exercise, answer)
        return verdict.adding(keep(day, exercise, answer, verdict)[1])

    def by_name(self, name: str, names: dict[str, Any]) -> None:
        self._judge(self._exercise(name), names.get(name))

    def rehearse(self, name: str) -> None:
        """With the reference answer. If the public check fails it, this machine is at fault."""

        def attempt() -> tuple[str, str]:
            exercise = self._exercise(name)
            if (verdict := exercise.judge(exercise.solution)).state != "passed":
                return NOT_GRADED, verdict.message
            if name in self.private.names():
                verdict = self.private.applied_to(exercise).judge(exercise.solution)
            return "passed" if verdict.state == "passed" else REFUSED, verdict.message

        self._record(name, attempt)

    def _exercise(self, name: str) -> Exercise:
        return self.questions.get(name) or exercises_of(day_of_exercise()[name])[name]

    def _judge(self, exercise: Exercise, answer: Any) -> Verdict:
        def attempt() -> tuple[str, str]:
            day = None if exercise.name in self.questions else day_of_exercise()[exercise.name]
            verdict = judged(day, self.private.applied_to(exercise), answer)
            return verdict.state, verdict.message

        state, message = self._record(exercise.name, attempt)
        return Verdict(cast(State, state if state in get_args(State) else "not right"), message)

    def _record(self, name: str, attempt: Callable[[], tuple[str, str]]) -> tuple[str, str]:
        self._send("start", name, str(turn := next(self.turns)))
        state, message = self.brief.stopped.get(turn) or attempt()
        self._send(state, name, message[:MAX_FEEDBACK])
        return state, message

    def _send(self, *message: str) -> None:
        self.out.send_bytes(json.dumps(message).encode())


def serve(scratch: Path, settings: dict[str, str], brief: Brief, out: Connection) -> None:
    """Be Jupyter's Python kernel, in `scratch`/work, until killed."""
    os.setsid()  # so that whatever the student's code starts can be stopped with it
    os.chdir(scratch / "work")
    os.environ.update(settings, MY_KESTREL="my_kestrel", IPYTHONDIR=str(scratch / "ipython"))
    os.environ.update(PIP_DRY_RUN="1", PIP_NO_INDEX="1")  # `!pip install` must change nothing
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threading.Thread(target=_end_with_the_grader, daemon=True).start()
    multiprocessing.set_start_method(None, force=True)
    # numba keeps a cell's compiled code there, under its text alone. Students must not share it.
    IPython.paths.get_ipython_cache_dir = lambda: str(scratch / "cache")
    setattr(builtins, RECORDER, recorder := Recorder(brief, out))
    today.submit = recorder.submit
    options = "-f", str(scratch / "kernel.json"), "--HistoryManager.enabled=False"
    IPKernelApp.launch_instance([*options])


def _end_with_the_grader() -> None:
    if grader := multiprocessing.parent_process():
        grader.join()
        os.killpg(0, signal.SIGKILL)
