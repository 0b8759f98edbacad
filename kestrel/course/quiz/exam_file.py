"""Write a quiz as the file of an exam, which `kestrel exam` and `kestrel grade` read."""

from collections.abc import Sequence

from kestrel.course.language.speaking import VOICE
from kestrel.course.quiz import days
from kestrel.course.quiz.bank import generators_of


def exam_source(chosen: Sequence[int], seed: str) -> str:
    """It names each question, so a later bank that has more still draws the same papers."""
    modules = ", ".join(f"day{day:02}" for day in chosen)
    calls = [f"day{day:02}.{each.__name__}(dice)" for day in chosen for each in generators_of(day)]
    lines = [
        f"from {days.__name__} import {modules}\n",
        f"SEED = {seed!r}  # Keep it secret.",
        f"LANGUAGE = {VOICE.language!r}  # Of the papers.\n\n",
        "def questions(dice):",
        "    return [",
        *(f"        {call}," for call in calls),
        "    ]\n",
    ]
    return "\n".join(lines)
