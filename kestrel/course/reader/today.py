"""A chapter's handle on its own exercises."""

from collections import Counter
from typing import Any

from IPython.display import Markdown, display

from kestrel.course.checking.exercise import Verdict, exercise_named
from kestrel.course.display.package_map import package_map
from kestrel.course.language.markdown import translate_markdown
from kestrel.course.language.speaking import VOICE, catalogue_of
from kestrel.course.manifest import DAYS
from kestrel.course.reader.references import answer_text
from kestrel.course.reader.submit import submit


def begin(day: int) -> "Today":
    """Open a chapter with the map of the package so far."""
    if day not in DAYS:
        raise ValueError(f"There is no day {day!r}. They run from 1 to {max(DAYS)}.")
    VOICE.catalogue = catalogue_of(day)
    display(package_map(day))
    return Today(day)


class Today:
    """What `begin` returns: the checks, hints and answers of one day."""

    def __init__(self, day: int) -> None:
        self.day = day
        self._hints_given: Counter[str] = Counter()

    def check(self, name: str, answer: Any) -> Verdict:
        """Judge an answer. Code that passes is saved in `my_kestrel/`."""
        verdict = submit(self.day, exercise_named(self.day, name), answer)
        wrong = verdict.state == "not right"
        return verdict.adding(f'For a hint, run today.hint("{name}").') if wrong else verdict

    def hint(self, name: str) -> Markdown:
        """Each call gives one more."""
        hints = exercise_named(self.day, name).hints
        self._hints_given[name] += 1
        given = hints[: self._hints_given[name]]
        lines = [f"**Hint {i} of {len(hints)}.** {hint}" for i, hint in enumerate(given, 1)]
        last = [f'`today.answer("{name}")` shows ours.'] if given == hints else []
        return Markdown(translate_markdown("\n\n".join(lines + last)))

    def answer(self, name: str) -> Markdown:
        """Show our solution, and why it is right."""
        return Markdown(translate_markdown(answer_text(exercise_named(self.day, name))))
