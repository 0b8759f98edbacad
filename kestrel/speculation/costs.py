"""What a step costs on this machine, and so how many guesses it should carry (appendix 33).

The answer depends on timings. That is safe, because no number of guesses can change a reply.
"""

import math
import operator
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from kestrel.kernels.interface import Span, to_numpy
from kestrel.speculation.record import MOST_GUESSES

if TYPE_CHECKING:
    from kestrel.engine.runner import Runner

ROWS = 1, 2, 4, 8  # a step's time is taken to be a straight line from each of these to the next
LEAST_GAIN = 1.03  # a plan that promises less is within the error of these estimates
BEND = 0.25  # how fast the curve's shape is learned, beside its scale
Key = TypeVar("Key")


@dataclass
class Costs:
    """All times are in seconds."""

    rises: Sequence[float]  # a step of one row, and then what each later size in ROWS adds
    learning: float = 0.2  # the share of each error that is corrected

    def step(self, rows: int) -> float:
        return sum(map(operator.mul, self.rises, _shares(rows)))

    def learn(self, rows: int, seconds: float) -> None:
        """One very slow step changes little.

        Other programs come and go, and slow steps of every size, so an error scales the whole
        curve. Contexts grow, so it also bends the part of the curve that this step climbed.
        """
        shares, expected = _shares(rows), self.step(rows)
        error = self.learning * min(seconds - expected, expected / 2)
        scale, bend = 1 + error / expected, BEND * error / sum(s * s for s in shares)
        self.rises = [
            max(rise * scale + bend * share, expected / 1000)
            for rise, share in zip(self.rises, shares, strict=True)
        ]

    def plan(self, probs: Mapping[Key, list[float]], rows: int, room: int) -> dict[Key, int]:
        """How many of each request's guesses to check, to give most tokens a second.

        `probs` has each one's falling probabilities that a first, a second, ... guess is kept.
        The step has `rows` without any guess, and room for `room` more.
        """
        offers = [(prob, key) for key, falling in probs.items() for prob in falling]
        offers = sorted(offers, key=lambda offer: -offer[0])[:room]
        tokens, best, taken = float(rows), LEAST_GAIN * rows / self.step(rows), 0
        for guesses, (prob, _) in enumerate(offers, 1):
            tokens += prob
            if (speed := tokens / self.step(rows + guesses)) > best:
                best, taken = speed, guesses
        return Counter(key for _, key in offers[:taken])

    def best_run(self, rate: float, rows: int, guess_seconds: float) -> tuple[int, float]:
        """The best number of guesses at this acceptance rate, and the time saved for each token."""
        plain, tokens, best, most = self.step(rows), 1.0, 0, 0.0
        for guesses in range(1, MOST_GUESSES + 1):
            tokens += rate**guesses
            extra = self.step(rows + guesses) - plain + guesses * guess_seconds
            if (saved := ((tokens - 1) * plain / rows - extra) / tokens) > most:
                best, most = guesses, saved
        return best, most


@cache
def _shares(rows: int) -> tuple[float, ...]:
    """How much of each rise a step climbs. The last one goes on for ever."""
    return 1, min(rows - 1, 1), min(max(rows - 2, 0) / 2, 1), max(rows - 4, 0) / 4


def step_seconds(runner: "Runner", sizes: Sequence[int]) -> list[float]:
    """The best of two decode steps of each size, taken in turn. They write to the spare block."""
    best = [math.inf] * len(sizes)
    for _ in range(2):
        for n, rows in enumerate(sizes):
            spans = [Span([0], 0, [runner.spare_block], True)] * min(rows, runner.model.max_seqs)
            start = time.perf_counter()
            to_numpy(runner.forward(spans)[:1, :1])  # which waits for a GPU
            best[n] = min(best[n], time.perf_counter() - start)
    return best


def measure_costs(runner: "Runner") -> Costs:
    """Whatever the clock says, a wider step is taken to cost at least as much as a narrower."""
    seconds = np.maximum.accumulate(step_seconds(runner, ROWS))
    return Costs(np.diff(seconds, prepend=0).tolist())
