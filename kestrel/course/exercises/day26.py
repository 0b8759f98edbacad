"""Eviction."""

import math
from functools import cache
from numbers import Real
from typing import Any

from kestrel.cache.eviction import Policy
from kestrel.course.checking.exercise import Exercise, Wrong, agrees, attempt, brief, number
from kestrel.course.display.picture import table
from kestrel.lessons.traffic.replay import hit_ratio
from kestrel.lessons.traffic.trace import Trace
from kestrel.lessons.traffic.workloads import generate

CAPACITY = 300
GOALS = {  # times LRU's hit ratio, and what falling short suggests
    "agents": (0.9, "Finished sessions have many uses and no future. Old blocks must age out."),
    "scans": (1.15, "Blocks that are used once push out those that are used often."),
    "chat": (1.05, "A chat's blocks are often evicted between turns. Do you remember their uses?"),
}


class BeatsLRU:
    """Recency, plus 400 ticks for each doubling of a block's uses. Counts outlive eviction."""

    def __init__(self) -> None:
        self.clock = 0
        self.uses: dict[bytes, int] = {}  # least recently used first

    def rank(self, fingerprint: bytes) -> float:
        self.clock += 1
        uses = self.uses[fingerprint] = self.uses.pop(fingerprint, 0) + 1
        if len(self.uses) > 100_000:  # a server runs for months: forget the older half
            self.uses = dict(list(self.uses.items())[50_000:])
        return self.clock + 400 * math.log2(uses)

    def evicted(self, fingerprint: bytes) -> None:
        pass


@cache
def _workload(kind: str) -> tuple[Trace, float]:
    trace = generate(kind, 1500)
    return trace, hit_ratio(trace, "lru", CAPACITY)


def _check_policy(policy: Any) -> Any:
    if not isinstance(policy, type) or not isinstance(trial := attempt(policy), Policy):
        raise Wrong("Give a class, with the methods `rank` and `evicted`.")
    if not isinstance(rank := attempt(trial.rank, b"block"), Real) or math.isnan(rank):
        raise Wrong(f"The first block's rank was {brief(rank)}. Return a number.")
    rows, faults = list[list[object]](), []
    for kind, (goal, cause) in GOALS.items():
        trace, lru = _workload(kind)
        yours = hit_ratio(trace, policy(), CAPACITY)
        rows.append([kind, f"{lru:.1%}", f"{yours:.1%}", f"{yours / lru:.2f}", goal])
        if yours < goal * lru:
            faults.append(f"On {kind} it gets {yours / lru:.2f} times LRU, not {goal}. {cause}")
    scores = table(["Workload", "LRU", "Yours", "Times LRU", "Goal"], rows)
    if faults:
        raise Wrong(faults[0], scores)
    return "It beats LRU where there is something to gain, and holds up where there is not.", scores


def blocks_to_buy(distances: list[int], hits: int) -> int:
    return sorted(distances)[hits - 1] if hits <= len(distances) else -1


def _check_blocks_to_buy(function: Any) -> str:
    lists = [[3], [2, 5], [9, 1, 4], [4, 4, 70, 4, 12], [n * 37 % 101 + 1 for n in range(60)]]
    cases = [(distances, hits) for distances in lists for hits in range(1, len(distances) + 2)]
    hint = "A cache of c blocks hits on every distance up to and including c, and on no others."
    return f"Right in {agrees(function, blocks_to_buy, cases, hint)} cases."


EXERCISES = [
    Exercise(
        name="BeatsLRU",
        solution=BeatsLRU,
        check=_check_policy,
        fit=lambda policy: {"eviction": policy()},
        hints=(
            "Start from LRU's clock, and count each block's uses in a dictionary.",
            "Add a bonus to the clock that grows slowly with the uses. Keep counts on eviction.",
            "`self.clock + bonus * math.log2(uses)`, with a bonus of about the cache's capacity.",
        ),
    ),
    Exercise(
        name="hits_with_foresight",
        solution=6,
        check=number(
            6,
            {
                0: "That is LRU, which always evicts the block that is needed next.",
                8: "That takes room for all four. D's first arrival must evict something.",
            },
            "At each miss, look ahead, and evict the cached block that is needed last.",
        ),
        hints=("When D first arrives, A, B and C are cached. C is needed last, so C goes.",),
        explanation="D evicts C. A and B hit. C evicts B. D and A hit. B evicts A. C and D hit.",
    ),
    Exercise(
        name="blocks_to_buy",
        solution=blocks_to_buy,
        check=_check_blocks_to_buy,
        hints=("Sort the distances. The cheapest hits are at the front.",),
    ),
]
