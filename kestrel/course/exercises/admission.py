"""The challenge of part V: which blocks are worth a write, on a disk that allows few."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from kestrel.course.checking.exercise import Wrong, attempt
from kestrel.lessons.crashes.wear import MOST_SAVED, disk_hit_ratio
from kestrel.lessons.traffic.trace import Trace
from kestrel.lessons.traffic.workloads import generate

KINDS = "chat", "agents", "scans", "news"


class WorthWriting:
    """Learns how many hits each kind of block brings. A write costs more as the allowance falls."""

    HORIZON, FULL_PRICE = 150, 3.0  # in requests, and in hits

    def __init__(self) -> None:
        self.now = 0
        self.history: dict[bytes, list[tuple[int, tuple[int, int]]]] = {}  # (time, kind) of uses
        self.turns: dict[bytes, int] = {}  # by the last block of each request
        self.seen, self.reused = Counter[tuple[int, int]](), Counter[tuple[int, int]]()

    def choose(self, chain: Sequence[bytes], stored: int, allowance: int) -> int:
        self.now += 1
        known = [name for name in chain if name in self.history]
        turn = self.turns[chain[-1]] = self.turns.get(known[-1], -1) + 1 if known else 0
        worth = [self.use(name, min(turn, 3)) for name in chain]
        price = self.FULL_PRICE * (1 - allowance / MOST_SAVED)
        gains = [0.0]  # of writing none of the missing blocks, the first, the first two...
        for hits in worth[stored:]:
            gains.append(gains[-1] + hits - price)
        return gains.index(max(gains))

    def use(self, name: bytes, turn: int) -> float:
        """Note a use. Return the hits that have followed, on average, uses of its kind."""
        recent = [
            use for use in self.history.get(name, [])[-7:] if self.now - use[0] < self.HORIZON
        ]
        for _, earlier in recent:
            self.reused[earlier] += 1
        kind = min(len(recent), 5), turn
        self.seen[kind] += 1
        self.history[name] = [*recent, (self.now, kind)]
        return (self.reused[kind] + 1) / (self.seen[kind] + 1)


@cache
def _traces() -> list[Trace]:
    """The names are hashed, so that they say no more than real fingerprints do."""
    traces = [generate(kind, 2000, 2801 + i) for i, kind in enumerate(KINDS)]
    return [
        [[hashlib.sha256(bytes([i]) + name).digest() for name in chain] for chain in trace]
        for i, trace in enumerate(traces)
    ]


def score(admission: Any) -> float:
    if not isinstance(admission, type) or not hasattr(admission, "choose"):
        raise Wrong("Give a class with the method `choose`.")
    return sum(disk_hit_ratio(trace, attempt(admission)) for trace in _traces()) / len(KINDS)
