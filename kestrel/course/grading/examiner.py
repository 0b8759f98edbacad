"""Keep the answers out of the kernels: a value is judged here, and only code is judged there."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kestrel.course.checking.exercise import Exercise, Heavy, exercises_of
from kestrel.course.grading.exam import read_exam
from kestrel.course.grading.judge import MAX_FEEDBACK, Brief
from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.grading.packing import files_opened, pickled
from kestrel.course.grading.private import read_checks
from kestrel.course.grading.sandbox import software
from kestrel.course.grading.values import is_value, unpacked

Asked = Mapping[str, Exercise | None]  # an exam's question, or None for the book's exercise


class Examiner:
    """Its checks change the working directory, so only one thread may use it."""

    def __init__(self, checks: Path | None, exam: Path | None) -> None:
        self.private, self.exam = read_checks(checks), read_exam(exam) if exam else None
        self.own_files = {path.resolve() for path in (checks, exam) if path}
        self.folders = tuple({path.parent for path in self.own_files})
        self.opened: set[Path] = set()  # by checks of code

    def try_out(self, asked: Asked) -> None:
        """On the right answers. This also finds the files that a kernel will need."""
        for name, question in asked.items():
            if not question and name not in self.private.names():
                continue
            exercise = self._exercise(name, question)
            if is_value(exercise.solution):
                verdict = exercise.judge(exercise.solution)
            else:
                with files_opened(self.folders) as opened:
                    verdict = exercise.judge(exercise.solution)
                installed = set(software())
                self.opened |= {x for x in opened if installed.isdisjoint(x.parents)}
            if verdict.state != "passed" and (question or is_value(exercise.solution)):
                raise ValueError(refusal(name, bool(question), verdict.message))

    def brief(self, asked: Asked, is_rehearsal: bool = False) -> Brief:
        values = frozenset(name for name, each in asked.items() if asks_a_value(name, each))
        private = self.private.only(asked.keys() - values)
        questions = {
            name: each if is_rehearsal else _without_answer(each)
            for name, each in asked.items()
            if each and name not in values
        }
        if not private.names() and not questions:
            return Brief(values)
        checks = pickled((private, questions))
        return Brief(values, checks, tuple(self.opened - self.own_files), self.folders)

    def judge(self, name: str, question: Exercise | None, answer: str) -> tuple[str, str]:
        verdict = self._exercise(name, question).judge(unpacked(answer))
        return verdict.state, verdict.message[:MAX_FEEDBACK]

    def _exercise(self, name: str, question: Exercise | None) -> Exercise:
        return question or self.private.applied_to(exercises_of(day_of_exercise()[name])[name])


def _without_answer(question: Exercise) -> Exercise:
    """A library's function is no secret, and a student must not hand the work to it."""
    home = getattr(question.solution, "__module__", None)
    is_public = callable(question.solution) and home in sys.modules
    return question if is_public else replace(question, solution=None)


def refusal(name: str, is_question: bool, why: str) -> str:
    if is_question:
        return f"Your own answer to {name} does not pass: {why}"
    return f"Your private check of {name} fails our answer. {why}"


def asks_a_value(name: str, question: Exercise | None) -> bool:
    exercise = question or exercises_of(day_of_exercise()[name]).data[name]
    return not isinstance(exercise, Heavy) and is_value(exercise.solution)
