"""What runs in a notebook's own process: the student's cells, and then the checks."""

import dataclasses
import inspect
import json
import os
import runpy
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from kestrel.course.checking.exercise import Exercise, Verdict, Wrong, exercises_of
from kestrel.course.checking.extract import definition
from kestrel.course.grading.notebook import Cell, answers_in

Check = Callable[[Any], object]
MAX_FEEDBACK = 2000  # characters


def private_checks(path: Path | None) -> dict[str, Check]:
    """An instructor's file defines CHECKS, from the name of an exercise to a function."""
    if path is None:
        return {}
    try:
        checks = runpy.run_path(str(path)).get("CHECKS")
    except Exception as error:
        raise ValueError(f"{path} did not run: {error!r}") from error
    if not isinstance(checks, dict) or not all(map(callable, checks.values())):
        raise ValueError(f'{path} must define CHECKS = {{"exercise name": function, ...}}.')
    return checks


def judge_cells(
    cells: list[Cell], day: int, names: list[str], checks: Path | None, folder: str, out: Connection
) -> None:
    """Send ["start", name] before an exercise's code runs, and [state, name, feedback] after."""
    os.setsid()  # so that whatever the student's code starts can be stopped with it
    os.chdir(folder)
    os.environ["MY_KESTREL"] = f"{folder}/my_kestrel"
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def send(*message: str) -> None:
        out.send_bytes(json.dumps(message).encode())

    exercises, private = exercises_of(day), private_checks(checks)
    for name, answer in answers_in(cells, names, lambda name: send("start", name)):
        exercise = exercises[name]
        if name in private:
            exercise = dataclasses.replace(exercise, check=_lenient(private[name]))
        verdict = _verdict(exercise, answer)
        send(verdict.state, name, verdict.message[:MAX_FEEDBACK])


def _verdict(exercise: Exercise, answer: Any) -> Verdict:
    if isinstance(answer, NotImplementedError):
        return exercise.judge(...)
    if isinstance(answer, BaseException):
        return Verdict("not right", f"Its cell raised {type(answer).__name__}: {answer}")
    written = definition(answer)
    if answer is exercise.solution and (written or inspect.isclass(answer)):
        return Verdict("not right", f"This is Kestrel's own {exercise.name}, imported.")
    return exercise.judge(answer)


def _lenient(check: Check) -> Callable[[Any], str]:
    """A private check may use plain asserts, and need not return anything."""

    def run(answer: Any) -> str:
        try:
            said = check(answer)
        except AssertionError as error:
            raise Wrong(str(error) or "It failed the instructor's check.") from error
        if said is False:
            raise Wrong("It failed the instructor's check.")
        return said if isinstance(said, str) else "It passed the instructor's check."

    return run
