"""What an exercise is, and how an attempt at one is judged."""

import copy
import importlib
import pkgutil
import re
import reprlib
import traceback
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from html import escape
from typing import Any, Literal

import numpy as np

from kestrel.course import exercises
from kestrel.course.checking.borrowing import borrowed, calls_itself
from kestrel.course.checking.compiler import can_compile
from kestrel.course.checking.extract import definition, is_stub
from kestrel.course.display.palette import HIT, MISS, PLAIN
from kestrel.course.display.picture import Picture

State = Literal["passed", "not right", "not yet"]
COLOURS = {"passed": HIT, "not right": MISS, "not yet": PLAIN}
MOST_CHARACTERS, MOST_LINES = 3000, 40  # of a verdict
ROUNDING = 1e-11  # as a share of the right answer
VALUES_ONLY = (
    "The values are right. A browser cannot compile your code, so the notebook checks that it "
    "compiles, and its speed."
)


class Wrong(Exception):
    """Raised by a check. Name the smallest input that fails, and point towards the cause."""

    def __init__(self, message: str, picture: Picture | None = None) -> None:
        super().__init__(message)
        self.picture = picture


class Verdict(Picture):
    """The result of a check: a state, a message, and perhaps a picture."""

    def __init__(self, state: State, message: str, picture: Picture | None = None) -> None:
        message = _shortened(message)
        super().__init__(f"{state.capitalize()}. {message}")
        self.state, self.message, self.picture = state, message, picture

    def adding(self, *lines: str) -> "Verdict":
        return Verdict(self.state, "\n".join(filter(None, [self.message, *lines])), self.picture)

    def html(self) -> str:
        colour = COLOURS[self.state]
        words = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(self.message))
        return (
            f'<div class="verdict" style="border-left:4px solid {colour};background:{colour}1c;'
            'padding:.5em .8em;white-space:pre-wrap;overflow-wrap:anywhere">'
            f"<b>{self.state.capitalize()}.</b> {words}</div>"
            f"{self.picture.html() if self.picture else ''}"
        )


def _shortened(message: str) -> str:
    """Without its middle, if it is long: the cause is at the start, and the advice at the end."""
    if len(message) <= MOST_CHARACTERS and message.count("\n") < MOST_LINES:
        return message
    start = message[: MOST_CHARACTERS // 2].split("\n")[: MOST_LINES // 2]
    end = message[-MOST_CHARACTERS // 6 :].split("\n")[-MOST_LINES // 6 :]
    return "\n".join([*start, "[...]", *end])


@dataclass(frozen=True, kw_only=True)
class Exercise:
    """A task's solution, its check and its hints."""

    name: str  # of the reader's function, class or variable; unique in the book
    solution: Any
    check: Callable[[Any], str | tuple[str, Picture]]  # raises Wrong, or says what was shown
    hints: tuple[str, ...]  # in Markdown, the gentlest first
    explanation: str = ""  # shown with the solution
    # For a part of the engine: from the reader's answer to {seam: part}. See reader/seams.py.
    fit: Callable[[Any], dict[str, Any]] | None = None
    ours: tuple[Any, ...] = ()  # more of Kestrel's code that an answer must not hand its work to
    unavailable: str = ""  # why this machine cannot check it, if it cannot
    needs: str = ""  # what the check needs and a browser lacks. Without it, the site checks it
    compiles: bool = False  # the full check compiles the answer. The site checks only its values

    @property
    def values_only(self) -> bool:
        """Whether a pass here leaves it open that the answer does not compile."""
        return self.compiles and not can_compile()

    def judge(self, answer: Any) -> Verdict:
        """Whatever the answer does, short of never returning, the result is a verdict."""
        if self.unavailable:
            return Verdict("not yet", self.unavailable)
        not_yet = Verdict("not yet", f"Fill in {self.name}, then check it again.")
        if answer is ... or answer is None or is_stub(answer, self.solution):
            return not_yet
        if call := calls_itself(answer, (self.solution, *self.ours)):
            return Verdict(
                "not right", f"It calls `{call}`, which is the very job that it has to do."
            )
        try:
            # Compiled code gives no warning of an overflow, so its stand-in should give none.
            with np.errstate(all="ignore") if self.values_only else nullcontext():
                shown = self.check(answer)
        except NotImplementedError:
            return not_yet
        except Wrong as wrong:
            return Verdict("not right", str(wrong), wrong.picture)
        except Exception as error:
            return Verdict("not right", f"Checking {self.name} raised {_described(error, answer)}")
        if used := borrowed(answer, (self.solution, *self.ours)):
            return Verdict(
                "not right",
                f"It is right because Kestrel's `{used}` does the work. Write your own.",
            )
        verdict = Verdict("passed", shown) if isinstance(shown, str) else Verdict("passed", *shown)
        return verdict.adding(VALUES_ONLY) if self.values_only else verdict


@dataclass(frozen=True)
class Heavy:
    """Stands in a day's list for an exercise that needs PyTorch, numba or Triton.

    Its module, in `exercises/heavy/`, is imported on first use, so the day's others need none.
    """

    module: str
    name: str
    needs: str  # as in Exercise. A browser can trace a loop, and check a kernel's values
    compiled: str = ""  # the seam at which it is compiled into the engine. A browser cannot

    def load(self) -> Exercise:
        module = importlib.import_module(f"{exercises.__name__}.heavy.{self.module}")
        return next(exercise for exercise in module.EXERCISES if exercise.name == self.name)

    def __getattr__(self, field: str) -> Any:
        return getattr(self.load(), field)


class Exercises(UserDict[str, Exercise]):
    """By name. Listing the names imports nothing."""

    def __getitem__(self, name: str) -> Exercise:
        found = self.data[name]
        return found.load() if isinstance(found, Heavy) else found


def exercises_of(day: int) -> Exercises:
    module = importlib.import_module(f"{exercises.__name__}.day{day:02}")
    return Exercises({exercise.name: exercise for exercise in module.EXERCISES})


def exercise_named(day: int, name: str) -> Exercise:
    """ValueError lists the day's exercises, if it has none of this name."""
    if day not in (days := days_with_exercises()):
        raise ValueError(f"There is no day {day!r}. They run from 1 to {max(days)}.")
    if name not in (known := exercises_of(day)):
        raise ValueError(f"Day {day}'s exercises are {', '.join(known)}; not {name!r}.")
    return known[name]


def days_with_exercises() -> list[int]:
    names = [module.name for module in pkgutil.iter_modules(exercises.__path__)]
    return sorted(int(name[3:]) for name in names if name.startswith("day"))


def brief(value: object) -> str:
    """A value, short enough for a message."""
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=24, precision=4, separator=", ")
    short = reprlib.Repr()
    short.maxlist = short.maxtuple = 12
    short.maxstring = short.maxother = 60
    return short.repr(value.item() if isinstance(value, np.generic) else value)


def call_text(function: Any, arguments: Iterable[object]) -> str:
    return f"{getattr(function, '__name__', 'f')}({', '.join(map(brief, arguments))})"


def attempt(function: Any, *arguments: Any) -> Any:
    """Call the reader's code. If it raises, the verdict names the input and the line."""
    call = call_text(function, arguments)
    try:
        return function(*arguments)
    except (NotImplementedError, Wrong):
        raise
    except Exception as error:
        raise Wrong(f"{call} raised {_described(error, function)}") from error


def agrees(function: Any, reference: Any, cases: Iterable[tuple[Any, ...]], hint: str) -> int:
    """Compare two functions on cases given smallest first, and return how many there were."""
    count = 0
    for case in cases:
        found, right = attempt(function, *copy.deepcopy(case)), reference(*copy.deepcopy(case))
        if not np.array_equal(found, right):
            call = call_text(function, case)
            raise Wrong(f"{call} gave {brief(found)}, and should give {brief(right)}. {hint}")
        count += 1
    return count


def number(
    right: float, slips: Mapping[float, str], otherwise: str, within: float = 0
) -> Callable[[Any], str]:
    """The check of a sum done on paper. `slips` are likely wrong answers, each with its cause."""

    def check(answer: Any) -> str:
        if isinstance(answer, Fraction | Decimal):
            answer = float(answer)
        if not isinstance(answer, int | float | np.number):
            raise Wrong(f"The answer is a number, not {brief(answer)}.")
        if _is_near(answer, right, within):
            return f"It is {'about ' if within else ''}{right:,.10g}."
        causes = [why for slip, why in slips.items() if _is_near(answer, slip, within)]
        raise Wrong(f"It is not {answer:,.10g}. {causes[0] if causes else otherwise}")

    return check


def _is_near(answer: Any, right: float, within: float) -> bool:
    """A sum in floats is a little off: 1 + 7 / 100 * 80 is not 6.6. Whole numbers are exact."""
    is_whole = all(isinstance(each, int | np.integer) for each in (answer, right))
    rounding = 0 if is_whole else ROUNDING * (abs(right) or 1e-3)
    return bool(abs(answer - right) <= within * abs(right) + rounding)


def raised(error: Exception, answer: Any) -> str:
    return f"raised {_described(error, answer)}"


def _described(error: Exception, answer: Any) -> str:
    found = definition(answer)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if found and frame.filename == found.file]
    where = f"\nat the line: {lines[-1]}" if lines else ""
    return f"{type(error).__name__}: {str(error)[:1500]}{where}"
