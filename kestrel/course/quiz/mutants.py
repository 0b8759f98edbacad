"""Questions about a short piece of code with one seeded bug. Every result shown is from a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from textwrap import dedent
from types import CodeType
from typing import Any

from kestrel.course.quiz.question import Question, choice_of

OPTIONS = 4
TRIES = 2000  # calls drawn before a mutation is taken to be harmless


@dataclass(frozen=True)
class Mutation:
    """`right` is found once in the source, inside one line. `wrong` must not loop for ever."""

    right: str
    wrong: str
    why: str  # whole sentences: what the wrong code does, and why that is wrong


@dataclass(frozen=True)
class Part:
    """Correct code, and the bugs that may be put in it."""

    job: str  # whole sentences: what the code should do, with every assumption
    source: str  # may be indented as a whole, and has no blank line
    mutations: Sequence[Mutation]  # `which_change` needs two or more on each line that has any
    call: Callable[[Random], str]  # draws an expression that uses the code, such as "f(3, 4)"

    @property
    def lines(self) -> list[str]:
        """The correct code."""
        return dedent(self.source).strip().splitlines()

    def edit(self, mutation: Mutation) -> tuple[int, str]:
        """The index of the line that a mutation changes, and what that line becomes."""
        if self.source.count(mutation.right) != 1:
            raise ValueError(f"{mutation.right!r} must be in the source exactly once.")
        [(at, line)] = [(at, line) for at, line in enumerate(self.lines) if mutation.right in line]
        return at, line.replace(mutation.right, mutation.wrong)


def which_change(dice: Random, name: str, part: Part) -> Question:
    """Show a mutant and a call that it gets wrong. Only one of the new lines fixes that call.

    Two options change the bug's line, and two change another, so no option stands out by its line.
    """
    by_line: dict[int, list[Mutation]] = {}
    for mutation in part.mutations:
        by_line.setdefault(part.edit(mutation)[0], []).append(mutation)
    if len(by_line) < 2 or min(map(len, by_line.values())) < 2:
        raise ValueError(f"{name}: two or more lines must have mutations, and each needs two.")
    faulty, sound = dice.sample(list(by_line.values()), 2)
    bug, *others = *dice.sample(faulty, 2), *dice.sample(sound, 2)
    at, _ = part.edit(bug)
    mutant = _with(part.lines, *part.edit(bug))
    for _ in range(TRIES):
        call = part.call(dice)
        right, wrong = outcome(part.lines, call), outcome(mutant, call)
        results = [outcome(_with(mutant, *part.edit(other)), call) for other in others]
        if right not in (wrong, *results):
            break
    else:
        raise ValueError(f"{name}: no call shows {bug.wrong!r} and rules out the other changes.")
    slips = {
        _option(*part.edit(other)): _paragraphs(
            f"With that line the call gives `{result}`, so it is still wrong.", other.why
        )
        for other, result in zip(others, results, strict=True)
    }
    text = _paragraphs(
        part.job,
        _numbered(mutant),
        f"`{call}` gives `{wrong}`, and should give `{right}`. Which change fixes the code?",
    )
    fixed = part.lines[at].strip()
    worked = _paragraphs(
        f"The bug is in line {at + 1}.",
        bug.why,
        f"With `{fixed}` in its place, the call gives `{right}`.",
    )
    return choice_of(dice, name, text, _option(at, fixed), slips, worked)


def which_input(dice: Random, name: str, part: Part) -> Question:
    """Show a mutant and four calls. It gets exactly one of them wrong."""
    bug = dice.choice(part.mutations)
    at, _ = part.edit(bug)
    mutant = _with(part.lines, *part.edit(bug))
    passes: dict[str, str] = {}
    fails: list[tuple[str, str, str]] = []
    for _ in range(TRIES):
        call = part.call(dice)
        right, wrong = outcome(part.lines, call), outcome(mutant, call)
        if right != wrong:
            fails.append((call, right, wrong))
        elif len(passes) < OPTIONS - 1:
            passes[f"`{call}`"] = f"That call gives `{right}`, which is right. It hides the bug."
        if fails and len(passes) == OPTIONS - 1:
            break
    else:
        raise ValueError(f"{name}: some calls must show {bug.wrong!r}, and some must hide it.")
    call, right, wrong = fails[0]
    text = _paragraphs(
        part.job,
        _numbered(mutant),
        "The code has one bug. Which of these calls gives a wrong result?",
    )
    worked = _paragraphs(
        f"Line {at + 1} should be `{part.lines[at].strip()}`.",
        bug.why,
        f"So `{call}` gives `{wrong}`, and should give `{right}`.",
    )
    return choice_of(dice, name, text, f"`{call}`", passes, worked)


def outcome(lines: Sequence[str], call: str) -> str:
    """What `call` gives, as Python prints it, or the name of the error that it raises."""
    names: dict[str, Any] = {}
    exec(_compiled("\n".join(lines)), names)
    try:
        return repr(eval(call, names))
    except (ArithmeticError, LookupError, ValueError) as error:
        return type(error).__name__


@cache
def _compiled(source: str) -> CodeType:
    return compile(source, "<question>", "exec")


def _with(lines: Sequence[str], at: int, line: str) -> list[str]:
    return [*lines[:at], line, *lines[at + 1 :]]


def _option(at: int, line: str) -> str:
    return f"Line {at + 1}: `{line.strip()}`"


def _numbered(lines: Sequence[str]) -> str:
    width = len(str(len(lines)))
    return "\n".join(["```python", *(f"{n:>{width}}  {x}" for n, x in enumerate(lines, 1)), "```"])


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
