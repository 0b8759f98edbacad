"""An answer may call the reader's earlier answers of that day. Its saved file holds no copy.

A copy would stay wrong after the earlier answer was fixed. So one that is a method of the engine
is called as that method, wherever it stands in the chapter. Any other comes from `my_part`.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from kestrel.course.checking.exercise import Exercise, exercises_of
from kestrel.course.checking.extract import standalone

AS_METHOD = '''\
def {name}(owner, *arguments, **named):
    """The engine has your newest {name} that passed, or else Kestrel's."""
    return owner.{method}(*arguments, **named)'''
FROM_FILE = """\
from kestrel.course.reader.my_part import my_part
{name} = my_part({day}, "{name}")"""


@dataclass
class Lifted:
    """An answer as one module, and the earlier answers that it uses."""

    source: str = ""
    methods: list[Exercise] = field(default_factory=list)
    others: list[Exercise] = field(default_factory=list)


def lifted(day: int, name: str, answer: Any) -> Lifted:
    """ValueError says what keeps the answer from standing alone."""
    exercises, found = exercises_of(day), Lifted()
    earlier, others = set(takewhile(name.__ne__, exercises)), set(exercises) - {name}

    def link(needed: str) -> str | None:
        if needed not in others or not callable((exercise := exercises[needed]).solution):
            return None
        owner, _, method = exercise.solution.__qualname__.rpartition(".")
        if not owner and needed not in earlier:  # two files must not load each other
            return None
        (found.methods if owner else found.others).append(exercise)
        return (AS_METHOD if owner else FROM_FILE).format(day=day, name=needed, method=method)

    found.source = standalone(answer, name, link)
    return found
