"""What must hold of every day's exercises. A test module imports these and supplies `day`."""

import importlib
from pathlib import Path

import pytest

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.grading.notebook import answers_in, read_cells
from kestrel.course.manifest import DAYS

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
GPU_DAYS = range(12, 17)


def checkable(day):
    """The exercises that this machine can check. After them, it skips if there were others."""
    yield from ((name, e) for name, e in exercises_of(day).items() if not e.unavailable)
    if others := [
        f"{name}: {e.unavailable}" for name, e in exercises_of(day).items() if e.unavailable
    ]:
        pytest.skip(others[0])


def test_the_solutions_pass(day):
    assert len(exercises_of(day)) >= 2
    for name, exercise in checkable(day):
        verdict = exercise.judge(exercise.solution)
        assert verdict.state == "passed", f"{name}: {verdict.message}"
        assert exercise.hints, name


def test_the_notebook_holds_a_stub_for_each_and_no_answer(day):
    stubs = dict(answers_in(read_cells(NOTEBOOKS / DAYS[day].notebook)))
    assert stubs.keys() == exercises_of(day).keys()
    for name, stub in stubs.items():
        assert exercises_of(day)[name].judge(stub).state == "not yet", f"{name}: {stub!r}"


def test_a_likely_mistake_is_told_its_cause(day):
    mistakes = importlib.import_module(f"mistakes.day{day:02}").MISTAKES
    assert mistakes.keys() == exercises_of(day).keys() and all(mistakes.values())
    for name, exercise in checkable(day):
        for answer, cause in mistakes[name]:
            verdict = exercise.judge(answer)
            assert verdict.state == "not right", f"{name}: {answer!r}"
            assert cause in verdict.message
