"""After the plain step, take the tokens that follow each right guess (appendix 33).

A guess is right if it is the token that the request's own sampler has just chosen. So the sampler
sees the same logits, in the same order, with the same draws, as it would with no guesses at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kestrel.engine.engine import Engine
from kestrel.engine.request import Request
from kestrel.kernels.interface import Array
from kestrel.speculation.guessing import GuessingRunner


class Speculating:
    """An engine is handed one, and the same `GuessingRunner` as its runner."""

    def __init__(self, runner: GuessingRunner) -> None:
        self.runner, self.scheduler = runner, runner.scheduler

    @contextmanager
    def __call__(self, engine: Engine) -> Iterator[None]:
        """Goes round the plain step."""
        runner, counts, kept = self.runner, self.scheduler.counts, 0
        try:
            yield
            for request, guesses in runner.guesses.items():
                right = type(self).accept(engine, request, guesses, runner.logits[request])
                counts.update(proposed_tokens=len(guesses), computed_tokens=len(guesses))
                counts.update(accepted_tokens=right)
                kept += right
        finally:
            for request in runner.guesses:
                self.roll_back(request)
            runner.end_step(kept)

    @staticmethod
    def accept(engine: Engine, request: Request, guesses: Sequence[int], logits: Array) -> int:
        """Row i of `logits` follows guess i. Return how many guesses were kept."""
        for kept, guess in enumerate(guesses):
            if request.finish_reason or request.tokens[-1] != guess:
                return kept
            request.computed += 1  # the guess's KV is this token's KV
            engine.extend([request], logits[kept : kept + 1])
        return len(guesses)

    def roll_back(self, request: Request) -> None:
        """KV past `computed` is never read or published, so there is nothing to erase."""
        scheduler, table = self.scheduler, request.block_table
        if not table:  # the plain step ended it
            return
        scheduler.cache.publish(request)
        while len(table) > scheduler.pool.blocks_for(request.computed):
            scheduler.pool.release(table.pop())
        if request.finish_reason:
            scheduler.remove(request)
