"""The real scheduler, pool, cache and step, round a pretend model that can only recite a script."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from kestrel.cache.eviction import LRU
from kestrel.cache.prefix import PrefixCache
from kestrel.engine.engine import Engine, Sampler
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.sampler import sample
from kestrel.engine.scheduler import Scheduler, Work
from kestrel.speculation.chooser import Chooser
from kestrel.speculation.costs import Costs
from kestrel.speculation.guessing import GuessingRunner
from kestrel.speculation.proposer import Proposer
from kestrel.speculation.step import Speculating

VOCAB, END, BLOCK = 32, 0, 4  # END is the token that ends a reply


def free_guesses(proposers: Sequence[Proposer], max_len: int, vocab_size: int) -> Chooser:
    """A chooser that no clock affects. A step takes a day, and a guess adds nothing to it."""
    return Chooser(proposers, Costs([86_400, 0, 0, 0], learning=0), max_len, vocab_size)


class Reciter:
    """A runner. After n tokens, whichever they are, it all but insists on `script[n]`."""

    model: Any = SimpleNamespace(
        max_tokens=64, max_seqs=64, config=SimpleNamespace(vocab_size=VOCAB)
    )

    def __init__(self, script: Sequence[int]) -> None:
        self.script = [*script, *[END] * 16]

    def run(self, work: Work) -> tuple[list[Request], np.ndarray]:
        ready = [request for request, _ in work]
        favourites = [self.script[len(request.tokens)] for request in ready]
        return ready, 30 * np.eye(VOCAB, dtype=np.float32)[favourites]

    def close(self) -> None:
        """It has started nothing."""

    def stats(self) -> dict[str, int]:
        return {}


def reciting(
    script: Sequence[int],
    prompt: int,
    guesses: Sequence[int],
    kind: type[Speculating] = Speculating,
    sampler: Sampler = sample,
) -> tuple[Engine, Request]:
    """An engine whose request has its first token. Its next step will try these guesses."""
    pool, limits = BlockPool(8, BLOCK), SimpleNamespace(max_len=32, pool_tokens=32)
    scheduler = Scheduler(pool, PrefixCache(pool, LRU()), 1, 64)
    plain: Any = Reciter(script)
    runner: Any = GuessingRunner(plain, scheduler, free_guesses([lambda *_: guesses], 32, VOCAB))
    engine = Engine(limits, scheduler, runner, sampler, frozenset([END]), kind(runner))  # type: ignore[arg-type]
    engine.submit(request := Request(list(script[:prompt]), SamplingParams(seed=0)))
    engine.step()
    return engine, request


@dataclass(frozen=True)
class Moment:
    """A request in the middle of a step."""

    tokens: list[str]
    written: list[str]  # the token whose KV is in each slot
    computed: int
    table: list[int]
    published: int  # blocks


def one_step(text: str, prompt: int, guessed: str) -> list[Moment]:
    """Before a step, after the model has run, at each token that it takes, and after the step."""
    words = ["<end>", *dict.fromkeys([*text.split(), *guessed.split()])]
    guesses, moments = [words.index(word) for word in guessed.split()], list[Moment]()
    written = text.split()[:prompt]

    def note() -> None:
        tokens, table = [words[token] for token in request.tokens], list(request.block_table)
        cached = len(engine.scheduler.cache.tree.entries)  # type: ignore[attr-defined]
        moments.append(
            Moment(tokens, written[: BLOCK * len(table)], request.computed, table, cached)
        )

    def sample_and_note(logits: np.ndarray, requests: Sequence[Request]) -> Any:
        if moments:  # not in the step that gives the first token
            note()
        return sample(logits, requests)

    class Noting(Speculating):
        def roll_back(self, request: Request) -> None:
            note()
            super().roll_back(request)

    script = [words.index(word) for word in text.split()]
    engine, request = reciting(script, prompt, guesses, Noting, sample_and_note)
    note()
    written += [words[request.tokens[-1]], *guessed.split()]
    engine.step()
    note()
    return moments
