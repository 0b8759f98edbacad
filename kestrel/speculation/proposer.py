"""What the engine expects of whatever makes its guesses (appendix 33)."""

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kestrel.engine.request import Request


class Guess(NamedTuple):
    """A token id, and the probability that it is right if the guesses before it are."""

    token: int
    confidence: float = 0.75


# Given a request, which it must not change, it guesses at most this many of its next tokens.
# If it is a generator, the engine takes only as many as are worth their time.
Proposer = Callable[[Request, int], Iterable[int | Guess]]


def from_tokens(guess: Callable[[Sequence[int], int], Sequence[int]]) -> Proposer:
    """A proposer that needs only the request's own tokens."""
    return lambda request, count: guess(request.tokens.copy(), count)


def is_generator(proposer: Proposer) -> bool:
    return any(map(inspect.isgeneratorfunction, (proposer, type(proposer).__call__)))


def checked(given: int | Guess, vocab_size: int) -> Guess:
    token, confidence = given if isinstance(given, Guess) else Guess(given)
    if not (0 <= operator.index(token) < vocab_size and 0 <= confidence <= 1):
        raise ValueError(f"The guess {given} is not a token id, or a token id and a probability.")
    return Guess(int(token), min(float(confidence), 0.99))  # so that failures can lower it
