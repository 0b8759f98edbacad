"""What must hold of every day's exercises. A test module imports these and supplies `day`."""

import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest

from kestrel.course.checking.challenge import Challenge
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.grading.notebook import answers_in, read_cells
from kestrel.course.manifest import DAYS
from kestrel.course.reader.saved import lines_of_code, path_of
from kestrel.course.reader.today import Today

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
GPU_DAYS = range(12, 17)
MODULES = {*sys.stdlib_module_names, "np", "torch", "numba", "tl", "triton"}


def checkable(day):
    """The exercises that this machine can check. After them, it skips if there were others."""
    yield from ((name, e) for name, e in exercises_of(day).items() if not e.unavailable)
    if others := [
        f"{name}: {e.unavailable}" for name, e in exercises_of(day).items() if e.unavailable
    ]:
        pytest.skip(others[0])


def test_what_answer_prints_passes_when_it_is_pasted(day, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))
    assert len(exercises_of(day)) >= 2
    for name, exercise in checkable(day):
        code = Today(day).answer(name).data.split("````")[1].removeprefix("python\n")
        (cell := tmp_path / f"{name}.py").write_text(code, "utf-8")
        exec(compile(code, cell, "exec"), names := {"__name__": "__main__"})
        verdict = Today(day).check(name, names[name])
        assert verdict.state == "passed", f"{name}: {verdict.message}"
        assert exercise.hints, name
        if callable(exercise.solution):
            assert f"Saved as {path_of(day, name)}" in verdict.message
            assert not exercise.fit or lines_of_code(path_of(day, name)) <= 45, name


def test_a_hint_uses_no_module_that_the_reader_has_not_got(day):
    above = ""
    for cell in read_cells(NOTEBOOKS / DAYS[day].notebook):
        above += f"\n{cell.source}" * (cell.kind == "code")
        for name in re.findall(r'^today\.check\("(\w+)"', cell.source, re.M):
            hints = " ".join(exercises_of(day)[name].hints)
            code = " ".join(re.findall(r"`([^`]+)`", hints))
            for module in MODULES.intersection(re.findall(r"(?<![\w.])(\w+)\.\w", code)):
                has = rf"[Ii]mport .*\b{module}\b|[(, ]{module}(,|\)| =)"
                assert re.search(has, f"{above}\n{hints}"), f"{name}: {module}"


def test_the_notebook_holds_a_stub_for_each_and_no_answer(day):
    stubs = dict(answers_in(read_cells(NOTEBOOKS / DAYS[day].notebook)))
    assert stubs.keys() == exercises_of(day).keys()
    for name, stub in stubs.items():
        assert exercises_of(day)[name].judge(stub).state == "not yet", f"{name}: {stub!r}"


def test_an_answer_that_only_calls_ours_is_refused(day):
    for name, exercise in checkable(day):
        if inspect.isclass(ours := exercise.solution):
            wrapper = type(name, (ours,), {})
        elif inspect.isfunction(ours):
            wrapper = wrapping(ours)
        else:
            continue  # a number, or a compiled kernel
        assert exercise.judge(wrapper).state == "not right", name


def wrapping(ours):
    return lambda *arguments, **named: ours(*arguments, **named)


def test_each_mark_of_a_challenge_has_been_reached(day):
    """Times vary with the machine. On any, ours must win a medal, and beat the bronze answer."""
    for name, exercise in checkable(day):
        if isinstance(challenge := exercise.check, Challenge):
            bronze, silver = importlib.import_module(f"mistakes.day{day:02}").MEDALS[name]
            scores = [challenge.score(x) for x in (bronze, silver, exercise.solution)]
            won = list(map(challenge.medals, scores))
            if challenge.timed:
                assert won[2] and challenge.reaches(scores[2], scores[0]), f"{name}: {scores}"
            else:
                assert won == [1, 2, 3], name


def test_a_likely_mistake_is_told_its_cause(day):
    mistakes = importlib.import_module(f"mistakes.day{day:02}").MISTAKES
    assert mistakes.keys() == exercises_of(day).keys() and all(mistakes.values())
    for name, exercise in checkable(day):
        for answer, cause in mistakes[name]:
            verdict = exercise.judge(answer)
            assert verdict.state == "not right", f"{name}: {answer!r}"
            assert cause in verdict.message
