"""Project 5's bench: replay the tutor's visits through memory, a disk and a kill."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from kestrel.cache.eviction import LRU, Policy
from kestrel.cache.tree import PrefixTree
from kestrel.course.labs.tutor import Visit, visits
from kestrel.lessons.traffic.replay import serve

MEMORY, DISK = 400, 900  # blocks
WRITE = 0.5  # what it costs to write a block, if computing one costs 1
MARKED_SEEDS = range(100, 105)

Blocks = dict[str, list[bytes]]  # each part's fingerprints, in the order of the prompt


class Plan:
    """The three decisions, made in the plainest way. A subclass may change any of them."""

    def __init__(self) -> None:
        self.policy: Policy = LRU()  # for memory. The disk deletes what was used longest ago

    def arrange(self, visit: Visit) -> Sequence[str]:
        """The names of all the parts, in the prompt's order. The question must be last."""
        return list(visit.parts)

    def tell(self, visit: Visit, blocks: Blocks) -> None:
        """Called just before the policy ranks these blocks, so that it can be given hints."""

    def save(self, visit: Visit, blocks: Blocks, stored: int) -> int:
        """How many leading blocks to write or mark as used. The disk has the first `stored`."""
        return 0


class Score(NamedTuple):
    """The blocks that were computed and those that were written, for an average request."""

    computed: float
    written: float

    @property
    def cost(self) -> float:
        """The number to bring down."""
        return self.computed + WRITE * self.written

    def __str__(self) -> str:
        return f"cost {self.cost:.1f}: {self.computed:.1f} computed, {self.written:.1f} written"


def blocks_of(visit: Visit, order: Sequence[str]) -> Blocks:
    """Fingerprint the prompt that has the visit's parts in this order."""
    if sorted(order) != sorted(visit.parts) or order[-1] != "question":
        raise ValueError(f"A prompt has each part once, and the question last; not {order}.")
    blocks, parent = {name: list[bytes]() for name in order}, b""
    for name in order:
        for label in visit.parts[name]:
            blocks[name].append(parent := hashlib.sha256(parent + label.encode()).digest())
    return blocks


def answer(plan: Plan, visit: Visit, memory: PrefixTree, disk: PrefixTree) -> tuple[int, int]:
    """Put one visit through both caches. Return the blocks that it computes, and that it writes."""
    blocks = blocks_of(visit, plan.arrange(visit))
    chain = [name for part in blocks.values() for name in part]
    stored = len(list(takewhile(disk.entries.__contains__, chain)))
    plan.tell(visit, blocks)
    hits = max(serve(memory, chain, MEMORY), stored)
    if (wish := plan.save(visit, blocks, stored)) < 0:
        raise ValueError(f"`save` must return 0 or more, not {wish}.")
    kept = chain[:wish]
    return len(chain) - hits, len(kept) - serve(disk, kept, DISK)


def replay(kind: Callable[[], Plan], traffic: Sequence[Visit]) -> list[tuple[int, int]]:
    """Each visit's computed and written blocks. Half-way, memory and the plan are made anew."""
    disk, costs, half = PrefixTree(LRU()), list[tuple[int, int]](), len(traffic) // 2
    for life in traffic[:half], traffic[half:]:
        plan = kind()
        memory = PrefixTree(plan.policy)
        costs += [answer(plan, visit, memory, disk) for visit in life]
    return costs


def score(kind: Callable[[], Plan], seeds: Iterable[int] = MARKED_SEEDS) -> Score:
    """Replay each seed's visits, starting with an empty disk, and average over all of them."""
    costs = [cost for seed in seeds for cost in replay(kind, visits(seed))]
    return Score(*(sum(column) / len(costs) for column in zip(*costs, strict=True)))
