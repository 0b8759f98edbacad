"""Find a day's generators."""

import importlib

from kestrel.course.manifest import APPENDIX
from kestrel.course.quiz import days
from kestrel.course.quiz.question import Generator

QUIZ_DAYS = range(1, APPENDIX)


def generators_of(day: int) -> list[Generator]:
    """Each has the name of the question that it draws."""
    if day not in QUIZ_DAYS:
        raise ValueError(f"The bank has questions for days 1 to {QUIZ_DAYS[-1]}, not for {day}.")
    return list(importlib.import_module(f"{days.__name__}.day{day:02}").QUESTIONS)
