"""Estimate how likely a request's next guesses are to be right (appendix 33)."""

from collections.abc import Sequence
from dataclasses import dataclass

from kestrel.speculation.proposer import Guess

MOST_GUESSES = 15  # for one request, in one step
FADE = 0.95  # of the evidence so far, each time that a guess is marked
TYPICAL_RATE, PRIOR = 0.67, 5  # a draft model's on a greedy chat, and how many guesses it counts as
TRUST = 2  # a proposer starts as if this many hits, and as many misses, had come as it said
TRIAL_SHARE, REWARD = 0.003, 0.05  # the credit for a step with no promise, and for a right guess


@dataclass
class Record:
    """How one proposer's recent guesses for one request have fared."""

    temperature: float  # the higher it is, the less often the likeliest token is drawn
    marked: float = 0
    right: float = 0
    promised: float = 0  # the sum of their confidences
    needed: int = 0  # steps since a quicker proposer was last sure
    credit: float = 0  # the time that it may spend on trials, in steps

    def rate(self) -> float:
        """The acceptance rate."""
        typical = TYPICAL_RATE / (1 + self.temperature * self.temperature / 3)
        return (self.right + PRIOR * typical) / (self.marked + PRIOR)

    def prob(self, guess: Guess) -> float:
        """Its confidence, corrected by the hits and misses so far against those promised."""
        hits = (self.right + TRUST) / (self.promised + TRUST)
        misses = (self.marked - self.right + TRUST) / (self.marked - self.promised + TRUST)
        right, wrong = guess.confidence * hits, (1 - guess.confidence) * misses
        return right / (right + wrong)

    def mark(self, guesses: Sequence[Guess], tokens: Sequence[int]) -> None:
        """`tokens` are those that came. Guesses after a wrong one were never tested."""
        for guess, token in zip(guesses, tokens, strict=False):
            right = guess.token == token
            self.marked = FADE * self.marked + 1
            self.right = FADE * self.right + right
            self.promised = FADE * self.promised + guess.confidence
            if not right:
                break
            self.credit += REWARD

    def may_try(self, price: float) -> bool:
        """In a step where the rate promises nothing: whether it has saved enough for a *trial*.

        Guesses that have been failing may start to succeed, as when a quotation begins. `price`
        is in steps, and the caller takes the trial's real time from `credit`.
        """
        self.credit = min(self.credit + TRIAL_SHARE, price + 1)
        return self.credit > price
