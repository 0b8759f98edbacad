from kestrel.engine.request import Request
from collections.abc import Sequence
from kestrel.kernels.interface import Array


def accept(self, request: Request, guesses: Sequence[int], logits: Array) -> int:
    """Row i of `logits` follows guess i. Return how many guesses were kept."""
    for kept, guess in enumerate(guesses):
        if request.finish_reason or request.tokens[-1] != guess:
            return kept
        request.computed += 1  # the guess's KV is this token's KV
        self.extend([request], logits[kept : kept + 1])
    return len(guesses)


accept_guesses = accept
