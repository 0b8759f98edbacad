"""Guess with a smaller model that has the same tokenizer (appendix 33)."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.engine.request import Request
from kestrel.engine.runner import Runner
from kestrel.hybrid.checkpoint import read_hybrid_config
from kestrel.kernels.interface import Kernels, Span, to_numpy
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import read_config
from kestrel.model.hub import locate
from kestrel.model.llama import Llama
from kestrel.model.tokenizer_files import open_tokenizer
from kestrel.speculation.costs import step_seconds

MAX_NUM_SEQS = 4  # requests whose KV the draft keeps. With more, guessing seldom pays on a CPU
LONGEST = 16_384  # tokens of a request that the draft follows
CHUNK = 128  # tokens that it catches up by in one step, so that a stream does not stop for it
BLOCK = 16
DOUBT = 0.35  # it stops when its probability that all its guesses are right falls below this


@dataclass(eq=False)
class DraftSeq:
    """Fixed blocks of the draft's KV, and the tokens whose KV they hold."""

    table: range
    tokens: list[int] = field(default_factory=list)
    owner: Request | None = None


class DraftModel:
    """A proposer. It takes its own likeliest token, again and again."""

    def __init__(self, checkpoint: Checkpoint, kernels: Kernels, max_len: int, vocab: int) -> None:
        """`max_len` and `vocab` are the large model's."""
        self.max_len = min(max_len, checkpoint.config.max_len, LONGEST)
        self.vocab, blocks = vocab, cdiv(self.max_len, BLOCK)
        model = Llama(checkpoint, kernels, self.max_len, CHUNK, 2)
        self.runner = Runner(model, MAX_NUM_SEQS * blocks, BLOCK)
        self.seqs = [DraftSeq(range(n * blocks, (n + 1) * blocks)) for n in range(MAX_NUM_SEQS)]
        # For one guess. The first of a step often has two tokens to read.
        self.seconds = sum(step_seconds(self.runner, (1, 2))) / 2

    def __call__(self, request: Request, count: int) -> list[int]:
        if len(request.tokens) + count > self.max_len or not (seq := self._seq_of(request)):
            return []
        del seq.tokens[_in_common(seq.tokens, request.tokens[:-1]) :]
        new, prob = request.tokens[len(seq.tokens) :], 1.0
        if len(new) > CHUNK:
            self._read(seq, new[:CHUNK])
            return []
        guesses: list[int] = []
        while len(guesses) < count and prob > DOUBT:
            logits = self._read(seq, guesses[-1:] or new)
            guesses.append(int(logits.argmax()))
            prob /= np.exp(logits - logits[guesses[-1]]).sum()
        return guesses

    def _read(self, seq: DraftSeq, tokens: list[int]) -> np.ndarray:
        """Two models of one family may pad their tables to different sizes."""
        ids = np.minimum(tokens, self.runner.model.config.vocab_size - 1).tolist()
        table = seq.table[: cdiv(len(seq.tokens) + len(tokens), BLOCK)]
        logits = self.runner.forward([Span(ids, len(seq.tokens), table, True)])
        seq.tokens += tokens
        return to_numpy(logits)[0, : self.vocab]

    def _seq_of(self, request: Request) -> DraftSeq | None:
        """A new request takes the free sequence that holds most of its tokens, as a chat's next
        turn does. It never reuses another tenant's."""
        if seq := next((seq for seq in self.seqs if seq.owner is request), None):
            return seq

        def reusable(seq: DraftSeq) -> int:
            same = seq.owner and seq.owner.cache_salt == request.cache_salt
            return _in_common(seq.tokens, request.tokens) if same else 0

        free = [seq for seq in self.seqs if not (seq.owner and seq.owner.block_table)]
        if seq := max(free, key=reusable, default=None):
            seq.tokens, seq.owner = seq.tokens[: reusable(seq)], request
        return seq


def _in_common(a: list[int], b: list[int]) -> int:
    shorter = min(len(a), len(b))
    return next((n for n in range(shorter) if a[n] != b[n]), shorter)


def require_same_tokens(model: str | os.PathLike[str], draft: str | os.PathLike[str]) -> None:
    """It reads only small files, so a wrong draft is refused before any weights are fetched."""
    ours, theirs = (_vocabulary(locate(each, weights=False)) for each in (model, draft))
    if ours != theirs:
        raise ValueError(
            f"The draft {str(draft)!r} has another tokenizer than {str(model)!r}, so its guesses "
            "would mean other text. Use a smaller model of the same family, or draft='ngram'."
        )


def _vocabulary(folder: Path) -> dict[str, int] | int:
    if (folder / "tokenizer.json").exists():
        return open_tokenizer(folder).get_vocab()
    return (read_hybrid_config(folder) or read_config(folder)).vocab_size
