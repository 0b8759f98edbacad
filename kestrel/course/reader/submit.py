"""Judge an answer, and keep it if it passes. A notebook, the site and the grader all come here."""

from contextlib import suppress
from typing import Any

from kestrel.course.checking.exercise import Exercise, Verdict
from kestrel.course.checking.extract import definition
from kestrel.course.reader import saved
from kestrel.course.reader.earlier import Lifted, lifted


def submit(day: int, exercise: Exercise, answer: Any) -> Verdict:
    verdict = judged(day, exercise, answer)
    return verdict.adding(keep(day, exercise, answer, verdict)[1])


def judged(day: int | None, exercise: Exercise, answer: Any) -> Verdict:
    """A fault in an earlier answer of that day is named as such. An exam's question has no day."""
    if callable(answer) and any(answer is x for x in (exercise.solution, *exercise.ours)):
        said = f"This is Kestrel's own {exercise.name}, imported. Write your own."
        return Verdict("not right", said)
    if day is None or (home := definition(answer)) is None:
        return exercise.judge(answer)
    uses = Lifted()
    with suppress(ValueError):  # `keep` says why it cannot be saved
        uses = lifted(day, exercise.name, answer)
    if uses.methods:  # so that the check sees those calls, as it sees `scheduler.grow`
        with saved.on_trial(day, exercise.name, uses.source) as linked:
            return exercise.judge(linked).adding(*(_stand_in(day, x) for x in uses.methods))
    if (verdict := exercise.judge(answer)).state != "passed":
        for other in uses.others:
            if fault := _fault_of(day, other, home.namespace):
                return Verdict("not yet", f"It uses your `{other.name}`. Fix that first: {fault}")
    return verdict


def keep(day: int, exercise: Exercise, answer: Any, verdict: Verdict) -> tuple[bool, str]:
    """Return whether the answer now counts, and a line on what `my_kestrel/` holds."""
    name = exercise.name
    if verdict.state == "not right":
        return False, saved.note_failure(day, name)
    if verdict.state != "passed" or not callable(answer):
        return verdict.state == "passed", ""
    try:
        return True, f"Saved as {saved.save(day, exercise, answer)}."
    except (ValueError, OSError) as error:
        return False, f"But it could not be saved: {error}\n{saved.note_failure(day, name)}".strip()


def _stand_in(day: int, exercise: Exercise) -> str:
    path = saved.path_of(day, name := exercise.name)
    if path.exists():
        with suppress(ValueError):  # it may have changed since its last check
            saved.load_checked(day, exercise)
    if not saved.has_passed(path):
        return (
            f"It calls your `{name}`, which had not passed at this check. Ours runs until it does."
        )
    if saved.is_outdated(path):
        return (
            f"It calls your `{name}`, whose newest version had failed. The last that passed runs."
        )
    return ""


def _fault_of(day: int, exercise: Exercise, names: dict[str, Any]) -> str:
    if exercise.name not in names:
        return "it is not defined. Its cell has not run, or has a syntax error."
    verdict = judged(day, exercise, names[exercise.name])
    return "" if verdict.state == "passed" else f"it has not passed.\n{verdict.message}"
