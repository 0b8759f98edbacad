"""One answer of the reader's, for a chapter to run outside the engine."""

from typing import Any

from kestrel.course.checking.exercise import exercise_named
from kestrel.course.reader import saved


def my_part(day: int, name: str) -> Any:
    """The answer that you have saved for an exercise, or ours until then. It prints which."""
    exercise, path = exercise_named(day, name), saved.path_of(day, name)
    if not path.exists():
        print(f"Running Kestrel's {name} (you have not saved yours yet).")
        return exercise.solution
    try:
        answer = saved.load_checked(day, exercise)
    except saved.FailsCheckError as failure:
        print(f"Running Kestrel's {name}, because {failure}")
        return exercise.solution
    older = " It is an older answer: your newest failed." if saved.is_outdated(path) else ""
    print(f"Running your {name}.{older}")
    return answer
