"""The public benches, run outside the sandbox on a stand-in that asks the student's solution.

A solution is told only what the bench would have shown it by then. Its seeds stay here.
"""

import hmac
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, count
from statistics import fmean
from typing import Any

from kestrel.course.grading.projects.remote import GARBLED, Raised, Remote
from kestrel.course.grading.values import unpacked
from kestrel.course.labs import heat_flow, mystery, promises, tutor_memory
from kestrel.course.labs.tutor import Visit
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler, Work

Measured = tuple[list[float], str]  # a figure for each of the rubric's scales, and all in words
LOADS = 1, 1.25  # of project 4


@dataclass(frozen=True)
class Secret:
    text: str

    def seeds(self, purpose: str, like: Sequence[int]) -> list[int]:
        """As many as `like` has. Each has 256 bits, so no search finds it from its traffic."""
        names = (f"{purpose} {number}".encode() for number in range(len(like)))
        return [int.from_bytes(hmac.digest(self.text.encode(), x, "sha256")) for x in names]


def survey(remote: Remote, secret: Secret, settings: dict[str, int]) -> Measured:
    """A survey that raises on one machine loses only that machine."""
    failures: list[Raised] = []

    def stand_in(clock: mystery.Clock) -> mystery.Figures:
        def read() -> float | ValueError:
            try:
                return clock(remote.integers())
            except ValueError as error:
                return ValueError(str(error))

        remote.start_run()
        try:
            return mystery.Figures(*map(_number, unpacked(remote.call("survey", asked=read))))
        except Raised as error:
            failures.append(error)
            return mystery.Figures(0, 0, 0, 0, 0, 0)

    score = mystery.score(stand_in, secret.seeds("machine", mystery.MARKED_SEEDS))
    if len(failures) == score.machines:
        raise failures[0]
    if failures:
        return [score.solved], f"{score}. It failed on {len(failures)} of them. {failures[0]}"
    return [score.solved], f"{score}."


def _number(figure: object) -> Any:
    return figure if getattr(figure, "ndim", 0) == 0 else None


def order(remote: Remote, secret: Secret, settings: dict[str, int]) -> Measured:
    """It needs no seed: an order is handed the whole problem, and every strip is checked."""

    def stand_in(*sizes: int) -> Any:
        remote.call("order", *sizes)
        return remote.integers().reshape(-1, 4).tolist()

    score = heat_flow.score(stand_in, **settings)
    return [score.cycles], f"{score}."


def scheduler(remote: Remote, secret: Secret, settings: dict[str, int]) -> Measured:
    """Each load has its own seeds, or the first would show the order of the second's spells."""
    usual, high = (
        promises.score(
            lambda *parts: _Scheduler(remote, *parts),
            secret.seeds(f"load {load}", promises.MARKED_SEEDS),
            load=load,
            **settings,
        )
        for load in LOADS
    )
    figures = [100 * usual.share, 100 * high.share, max(usual.longest_wait, high.longest_wait)]
    return figures, f"At load 1: {usual}. At load 1.25: {high}."


class _Scheduler(Scheduler):
    """One call for each step. What the solution says of its requests, the bench then audits."""

    clock: Callable[[], float]

    def __init__(self, remote: Remote, *parts: Any) -> None:
        super().__init__(*parts)
        self.remote, self.numbers, self.ended = remote, count(), 0.0
        self.live: dict[int, Request] = {}
        self.arrivals: list[tuple[int, int, float]] = []
        self.lengths: dict[int, int] = {}  # of the requests in the last step, before it ran
        self.gone: set[int] = set()
        remote.start_run()
        remote.call("new_scheduler", self.max_seqs, self.max_tokens)

    def add(self, request: Request) -> None:
        self.live[number := next(self.numbers)] = request
        self.arrivals.append((number, request.prompt_tokens, request.arrived))

    def advance(self, work: Work) -> None:
        self.ended = self.clock()

    def remove(self, request: Request) -> None:
        self.gone.update(number for number in self.lengths if self.live[number] is request)

    def schedule(self) -> Work:
        grown = {n for n, length in self.lengths.items() if len(self.live[n].tokens) > length}
        news = self.ended, grown, self.gone, self.clock(), self.arrivals
        shares, changes = self.remote.call("schedule", *news)
        for number in self.gone:
            del self.live[number]
        self.arrivals, self.gone = [], set()
        for number, length, computed, blocks in changes:
            request = self.live[number]
            if length != len(request.tokens):
                request.tokens = []  # which the audit refuses
            request.computed, request.block_table = computed, [0] * min(blocks, promises.BLOCKS + 1)
        work = [(self.live.get(number) or Request([]), tokens) for number, tokens in shares]
        self.lengths = {n: len(each.tokens) for (n, _), (each, _) in zip(shares, work, strict=True)}
        return work


def plan(remote: Remote, secret: Secret, settings: dict[str, int]) -> Measured:
    lives = count()  # two for each seed: before the kill, and after it
    seeds = visit_seeds(secret, tutor_memory.MARKED_SEEDS)
    score = tutor_memory.score(lambda: _Plan(remote, keeps_disk=next(lives) % 2 == 1), seeds)
    return [score.cost], f"The bench gave {score}."


@cache
def visit_seeds(secret: Secret, public: range) -> tuple[int, ...]:
    """Of three times as many secret seeds, those that cost the brief's plan what `public` do.

    Five seeds taken as they come can be easier or harder by a cost of 1, which is five marks.
    """
    drawn = secret.seeds("visits", range(3 * len(public)))
    costs = {seed: tutor_memory.score(_Fixed, [seed]).cost for seed in drawn}
    goal = tutor_memory.score(_Fixed, public).cost
    choices = combinations(drawn, len(public))
    return min(choices, key=lambda seeds: abs(fmean(costs[x] for x in seeds) - goal))


class _Fixed(tutor_memory.Plan):
    """The brief's `Mine`."""

    def arrange(self, visit: Visit) -> Sequence[str]:
        return "rules", "lesson", "profile", "marks", "history", "clock", "question"

    def save(self, visit: Visit, blocks: tutor_memory.Blocks, stored: int) -> int:
        return 24


class _Plan(tutor_memory.Plan):
    """One call for each visit brings its order, its blocks' ranks and how many to save."""

    def __init__(self, remote: Remote, keeps_disk: bool) -> None:
        self.remote, self.policy = remote, self
        remote.start_run()
        remote.call("new_plan", keeps_disk)

    def arrange(self, visit: Visit) -> Sequence[str]:
        match unpacked(self.remote.call("visit", visit)):
            case list() as parts, list() as ranks, wish:
                self.ranks: list[float] = ranks[::-1]
                self.wish: int = wish
                return parts
        raise ValueError(GARBLED)

    def save(self, visit: Visit, blocks: tutor_memory.Blocks, stored: int) -> int:
        return self.wish

    def rank(self, fingerprint: bytes) -> float:
        return self.ranks.pop()

    def evicted(self, fingerprint: bytes) -> None:
        """The solution's own copy of the memory has told it."""


BENCHES = {1: survey, 2: order, 4: scheduler, 5: plan}  # project 3's is in `launches.py`
