"""Day 30's challenge: choose who goes next, and which blocks stay, in a rush hour."""

from statistics import mean
from typing import Any

from kestrel.course.checking.challenge import Challenge
from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.labs.rush_hour import MOST_PASSED, Waiting, rush_hour

SEEDS = 11, 12, 13


class Dispatcher:
    """Start whoever has most cached. Keep the blocks that the queue will need soonest."""

    def __init__(self) -> None:
        self.clock = 0
        self.needed_at: dict[bytes, int] = {}

    def pick(self, queue: list[Waiting]) -> int:
        overdue = queue[0].passed >= MOST_PASSED  # nobody has been passed more than the oldest
        chosen = 0 if overdue else max(range(len(queue)), key=lambda i: queue[i].cached)
        self.clock += 1
        self.needed_at = {}
        for place, request in enumerate(queue):
            for block in request.blocks if place != chosen else ():
                self.needed_at.setdefault(block, self.clock + place)
        return chosen

    def rank(self, fingerprint: bytes) -> float:
        if fingerprint in self.needed_at:
            return -self.needed_at[fingerprint]
        return self.clock - 1e9  # nobody waits for it: these go first, oldest first

    def evicted(self, fingerprint: bytes) -> None:
        pass


def _one_rush(make: Any, seed: int) -> float:
    dispatcher = attempt(make)

    def pick(queue: list[Waiting]) -> int:
        index = dispatcher.pick(list(queue))
        if index not in range(len(queue)):
            raise Wrong(f"For a queue of {len(queue)}, `pick` gave {brief(index)}: not an index.")
        if any(request.passed >= MOST_PASSED for request in queue[:index]):
            raise Wrong(
                f"`pick` gave {index}, though a request before it had been passed {MOST_PASSED} "
                "times already. Nobody may be passed more often than that."
            )
        return int(index)

    return rush_hour(pick, dispatcher, seed)[0]


CAPSTONE = Exercise(
    name="Dispatcher",
    solution=Dispatcher,
    check=Challenge(
        lambda make: mean(_one_rush(make, seed) for seed in SEEDS),
        marks=(0.55, 0.37, 0.32),
        what="of prompt tokens computed",
        form="{:.1%}",
    ),
    hints=(
        "Print `cached` for a whole queue. Is the first in line the cheapest to serve?",
        "Which request in the queue has always been passed most often?",
        "Day 26's best policy had to know the future. A queue is a piece of the future.",
    ),
)
