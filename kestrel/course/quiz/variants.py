"""Draw many variants of a question: some for the site, and others for an instructor's quiz."""

from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random

from kestrel.course.quiz.question import Generator, Question

ON_THE_SITE = 30
MOST_REPEATS = 200  # in a row. After that, a generator is taken to have nothing new


def for_practice(generator: Generator) -> list[Question]:
    """The same at every build."""
    return list(islice(_different(generator, Random(0)), ON_THE_SITE))


def for_a_quiz(generator: Generator, seed: str, count: int) -> list[Question]:
    """Fewer, if it has no more. None is one that the site shows with its answer."""
    dice = Random(f"{seed} {generator.__name__}")
    return list(islice(_different(generator, dice, for_practice(generator)), count))


def _different(
    generator: Generator, dice: Random, taken: Iterable[Question] = ()
) -> Iterator[Question]:
    seen, repeats = set(map(_identity, taken)), 0
    while repeats < MOST_REPEATS:
        repeats += 1
        if _identity(drawn := generator(dice)) not in seen:
            seen.add(_identity(drawn))
            repeats = 0
            yield drawn


def _identity(asked: Question) -> tuple[str, frozenset[str]]:
    """The same options in another order are the same question."""
    return asked.text, frozenset(asked.options)
