"""The scheduler's and the prefix cache's own time for a request, as the queue and the pool grow."""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cpu.engines import greedy
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from kestrel.cache.eviction import LRU
from kestrel.cache.prefix import PrefixCache
from kestrel.engine.engine import Engine
from kestrel.engine.intake import Intake
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler, Work
from kestrel.engine.text import TextStream

QUEUE, BLOCKS, VOCAB = 1_000, 2_000, 50_000


class NoModel:
    def run(self, work: Work) -> tuple[list[Request], None]:
        return [request for request, count in work if count == request.pending], None

    def close(self) -> None:
        """It has started nothing."""


def seconds_per_request(queue: int, blocks: int) -> float:
    """All are queued at once, and a tenth are aborted. Half of a prompt is one of 20 openings."""
    random = np.random.default_rng(0)
    openings = random.integers(VOCAB, size=(20, 128))[random.integers(20, size=queue)]
    prompts = np.hstack([openings, random.integers(VOCAB, size=(queue, 128))]).tolist()
    pool, params, runner = BlockPool(blocks, 16), greedy(16), NoModel()
    engine = Engine(
        Intake(None, TextStream, VOCAB, 1024, blocks * 16),
        Scheduler(pool, cache := PrefixCache(pool, LRU()), max_seqs=64, max_tokens=512),
        runner,  # type: ignore[arg-type]
        lambda _, ready: [(0, None)] * len(ready),
        frozenset(),
    )
    start = time.perf_counter()
    requests = [engine.add_request(prompt, params) for prompt in prompts]
    for request in requests[::-10]:
        engine.abort(request)
    while engine.has_unfinished_requests():
        engine.step()
    assert cache.counts["evictions"] and cache.counts["memory_hit_blocks"]
    return (time.perf_counter() - start) / queue


def bookkeeping(rounds: Rounds) -> dict[str, Any]:
    runs = {f"{n}x": partial(seconds_per_request, n * QUEUE, n * BLOCKS) for n in (1, 10)}
    seconds = rounds.take_turns(runs)
    return {
        "microseconds a request": summaries(seconds, 1e6),
        "time at 10x over": {"1x": ratio(seconds["10x"], seconds["1x"])},
    }
