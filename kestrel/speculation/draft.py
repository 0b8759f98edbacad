"""Guess with a smaller model that has the same tokenizer (appendix 33)."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.engine.request import Request
from kestrel.engine.runner import Runner
from kestrel.kernels.interface import Kernels, Span, to_numpy
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.llama import Llama
from kestrel.speculation.costs import ROWS, measure_costs
from kestrel.speculation.proposer import Guess

MAX_NUM_SEQS = 4  # requests whose KV the draft keeps. With more, guessing seldom pays on a CPU
LONGEST = 16_384  # tokens of a request that the draft follows
CHUNK = 128  # tokens that it catches up by in one step, so that a stream does not stop for it
BLOCK = 16


@dataclass(eq=False)
class DraftSeq:
    """Fixed blocks of the draft's KV, and the tokens whose KV they hold."""

    table: range
    tokens: list[int] = field(default_factory=list)
    owner: Request | None = None


class DraftModel:
    """A proposer. It takes its own likeliest token, again and again."""

    def __init__(
        self, checkpoint: Checkpoint, kernels: Kernels, max_len: int, vocab: int,
        new_model: type[Llama] = Llama,
    ) -> None:  # fmt: skip
        """`max_len` and `vocab` are the large model's."""
        self.max_len = min(max_len, checkpoint.config.max_len, LONGEST)
        self.vocab, blocks = vocab, cdiv(self.max_len, BLOCK)
        model = new_model(checkpoint, kernels, self.max_len, CHUNK, ROWS[-1])
        self.runner = Runner(model, MAX_NUM_SEQS * blocks, BLOCK)
        self.seqs = [DraftSeq(range(n * blocks, (n + 1) * blocks)) for n in range(MAX_NUM_SEQS)]
        self.costs = measure_costs(self.runner)

    @property
    def seconds(self) -> float:
        """For one guess."""
        return self.costs.step(1)

    def seconds_behind(self, request: Request) -> float:
        """The time that it needs to read the request's new tokens, before it can guess."""
        if not (seq := self._seq_of(request)):
            return math.inf
        return self.costs.step(len(request.tokens) - _reusable(seq, request)) - self.seconds

    def __call__(self, request: Request, count: int) -> Iterator[Guess]:
        if not (seq := self._seq_of(request)):
            return
        seq.tokens, seq.owner = seq.tokens[: _reusable(seq, request)], request
        new = request.tokens[len(seq.tokens) :]
        if len(new) > CHUNK:
            self._read(seq, new[:CHUNK])
            return
        for _ in range(min(count, self.max_len - len(request.tokens))):
            logits = self._read(seq, new)
            new = [token := int(logits.argmax())]
            yield Guess(token, 1 / float(np.exp(logits - logits[token]).sum()))

    def _read(self, seq: DraftSeq, tokens: list[int]) -> np.ndarray:
        """Two models of one family may pad their tables to different sizes."""
        start = time.perf_counter()
        ids = np.minimum(tokens, self.runner.model.config.vocab_size - 1).tolist()
        table = seq.table[: cdiv(len(seq.tokens) + len(tokens), BLOCK)]
        logits = to_numpy(self.runner.forward([Span(ids, len(seq.tokens), table, True)]))
        seq.tokens += tokens
        self.costs.learn(len(tokens), time.perf_counter() - start)
        return logits[0, : self.vocab]

    def _seq_of(self, request: Request) -> DraftSeq | None:
        """A new request gets the free sequence that holds most of its tokens, as a chat's next
        turn does."""
        if len(request.tokens) >= self.max_len:
            return None
        if seq := next((seq for seq in self.seqs if seq.owner is request), None):
            return seq
        free = [seq for seq in self.seqs if not (seq.owner and seq.owner.block_table)]
        return max(free, key=lambda seq: _reusable(seq, request), default=None)


def _reusable(seq: DraftSeq, request: Request) -> int:
    """Never another tenant's KV, and never the newest token's, whose logits are wanted."""
    if not seq.owner or seq.owner.cache_salt != request.cache_salt:
        return 0
    return _in_common(seq.tokens, request.tokens[:-1])


def _in_common(a: list[int], b: list[int]) -> int:
    shorter = min(len(a), len(b))
    return next((n for n in range(shorter) if a[n] != b[n]), shorter)
