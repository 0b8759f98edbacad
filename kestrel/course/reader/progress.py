"""Check every saved part again, and say whose each part of the engine is."""

from dataclasses import dataclass
from typing import Literal

from kestrel.course.checking.exercise import Exercise
from kestrel.course.manifest import DAYS
from kestrel.course.reader import saved
from kestrel.course.reader.parts import Part, all_parts, load_part, note_replaced


@dataclass
class Standing:
    day: int
    name: str
    state: Literal["yours", "ours", "failing"]
    note: str = ""
    lines: int = 0  # of code, in a part that is yours


def progress() -> list[Standing]:
    """A part that this machine can neither check nor run is left out."""
    found = [_check(day, exercise) for day, exercise in all_parts() if not exercise.unavailable]
    note_replaced([part for _, part in found if part])
    for standing, part in found:
        if part and (later := part.replaced_by):
            standing.note = f"{later.name} runs in its place."
            if isinstance(later.answer, type) and issubclass(later.answer, _ours(part)):
                standing.state, standing.lines = "ours", 0
                standing.note = (
                    f"Your {later.name} is built on our {part.name}, so yours does not run. In "
                    f'{later.path}, let `{part.name} = my_part({part.day}, "{part.name}")`.'
                )
        elif part and part.is_at("kernels.matmul"):
            standing.note = f"{standing.note} {where_a_product_runs()}".lstrip()
    return [standing for standing, _ in found]


def where_a_product_runs() -> str:
    from kestrel.kernels.cpu.sets import best_set

    said = "With quantised weights, Kestrel's product runs in its place."
    if (best := best_set("bfloat16")) != "cpu":
        said += (
            f" It keeps your engine in the cpu set, and {best} is faster on this CPU. "
            f"--kernels {best} runs that set's product with all your other kernels."
        )
    return said


def what_next(standings: list[Standing]) -> str:
    for state, verb in (("failing", "fix"), ("ours", "write")):
        if first := next((s for s in standings if s.state == state), None):
            return f"Next: {verb} {first.name}, in notebooks/{DAYS[first.day].notebook}."
    return "Every part is yours. Next: kestrel serve --mine"


def _ours(part: Part) -> tuple[type, ...]:
    return (part.exercise.solution,) if isinstance(part.exercise.solution, type) else ()


def _check(day: int, exercise: Exercise) -> tuple[Standing, Part | None]:
    if not saved.path_of(day, exercise.name).exists():
        return Standing(day, exercise.name, "ours"), None
    try:
        part = load_part(day, exercise, check_again=True)
    except Exception as error:  # it is the reader's code, so it may raise anything
        return Standing(day, exercise.name, "failing", str(error)), None
    note = "It is an older answer: your newest failed." if saved.is_outdated(part.path) else ""
    return Standing(day, exercise.name, "yours", note, saved.lines_of_code(part.path)), part
