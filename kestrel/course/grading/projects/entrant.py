"""What runs in a project's kernel: it asks the student's solution for each decision.

Nothing here is trusted. The seeds, the rules and the counting are in `benches.py`, outside.
"""

import base64
import importlib
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kestrel.cache.eviction import LRU, Policy
from kestrel.cache.tree import PrefixTree
from kestrel.course.checking.extract import standalone
from kestrel.course.grading.judge import MAX_FEEDBACK, Line
from kestrel.course.grading.projects.rubrics import HAND_IN, RUBRICS
from kestrel.course.grading.values import packed
from kestrel.course.labs import heat_flow, mystery, promises, tutor_memory
from kestrel.course.labs.tutor import Visit
from kestrel.engine.cache import Cache
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Work

PIECE = 1 << 18  # integers in one message
# How good one of the notebook's own calls of `score` was, from its arguments and its result.
# Those at the brief's first size or load come before the others.
MERIT: dict[int, Callable[[dict[str, Any], Any], tuple[bool, float]]] = {
    1: lambda _, score: (True, score.solved / (score.machines + 1)),
    2: lambda _, score: (True, -score.cycles),
    3: lambda given, kib: ([*given.values()][1:4] == [256, 3072, 576], -kib),
    4: lambda given, score: (given["load"] == 1, score.share),
    5: lambda _, score: (True, -score.cost),
}


class Entrant:
    """The grader calls its methods by name, through `serve`."""

    def __init__(self, number: int, line: Line, names: dict[str, Any]) -> None:
        self.rubric, self.line, self.names = RUBRICS[number], line, names
        self.score = importlib.import_module(f"kestrel.course.labs.{self.rubric.bench}").score
        self.tries: list[tuple[tuple[bool, float], dict[str, Any]]] = []

    def note(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        """Make a call of the notebook's. If it is of the bench, remember how well it did."""
        if function is not self.score:
            return function(*arguments, **named)
        (given := inspect.signature(function).bind(*arguments, **named)).apply_defaults()
        chosen, merit = {x: given.arguments[x] for x in self.rubric.names}, (False, -np.inf)
        try:
            result = function(*arguments, **named)
            merit = MERIT[self.rubric.number](given.arguments, result)
            return result
        finally:
            self.tries.append((merit, chosen))

    def serve(self) -> None:
        while True:
            method, arguments = self.line.calls.get()
            try:
                reply = json.dumps(getattr(self, method)(*arguments), default=_plain)
                self.line.send("reply", "", reply)
            except BaseException as error:  # sys.exit() too
                self.line.send("raised", type(error).__name__, str(error)[:MAX_FEEDBACK])

    def choose(self, is_named: bool) -> tuple[str, dict[str, Any]] | None:
        """The name of the solution to mark, and its settings. None if there is none."""
        first = self.rubric.names[0]
        if is_named:
            given = self.names.get(HAND_IN)
        elif self.tries:
            given = max(reversed(self.tries), key=lambda each: each[0])[1]
        else:
            given = {first: self.names.get(self.rubric.starter)}
        if not isinstance(given, dict) or not callable(given.get(first)):
            return None
        settings = dict(given)
        self.solution = settings.pop(first)
        return getattr(self.solution, "__name__", first), settings

    def survey(self) -> str:
        def clock(addresses: Any) -> float:
            addresses = np.asarray(addresses).ravel()[: mystery.MOST_READS + 1]
            if addresses.size and addresses.dtype.kind not in "iu":
                raise ValueError(f"Addresses are whole numbers of bytes, not {addresses.dtype}.")
            self._send_integers(addresses)
            self.line.send("ask", "", "")
            if isinstance(cycles := self.line.calls.get(), ValueError):
                raise cycles
            return float(cycles)

        return packed(list(mystery.Figures(*self.solution(clock))))

    def order(self, rows: int, columns: int, steps: int) -> None:
        self._send_integers(heat_flow.listed(self.solution, rows, columns, steps).ravel())

    def plan(self, *sizes: int) -> str:
        launches = self.solution(*sizes)
        return packed([(standalone(x, "kernel"), grid, named) for x, grid, named in launches])

    def new_scheduler(self, seats: int, budget: int) -> None:
        self.scheduling = _Scheduling(self.solution, seats, budget)

    def schedule(self, *news: Any) -> Any:
        return self.scheduling.step(*news)

    def new_plan(self, keeps_disk: bool) -> None:
        self.disk: PrefixTree = self.disk if keeps_disk else PrefixTree(LRU())
        self.planning = _Planning(self.solution(), self.disk)

    def visit(self, visit: Visit) -> str:
        return packed(self.planning.decide(visit))

    def _send_integers(self, flat: np.ndarray) -> None:
        for start in range(0, len(flat), PIECE):
            piece = flat[start : start + PIECE].astype("<i8").tobytes()
            self.line.send("integers", "", base64.b64encode(piece).decode())


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"The bench takes a number here, not a {type(value).__name__}.")


class _Scheduling:
    """Project 4's scheduler, with copies of the bench's requests, by their numbers."""

    def __init__(self, kind: Any, seats: int, budget: int) -> None:
        self.scheduler = kind(BlockPool(promises.BLOCKS, promises.BLOCK), Cache(), seats, budget)
        self.params, self.now = SamplingParams(max_tokens=promises.LONGEST_REPLY), 0.0
        vars(self.scheduler)["clock"] = lambda: self.now
        self.numbers: dict[Request, int] = {}
        self.told: dict[Request, tuple[int, int, int]] = {}
        self.work: Work = []

    def step(
        self, ended: float, grown: set[int], gone: set[int], now: float, arrivals: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """Finish the last step, and plan the next. Return its work, and what has changed."""
        self.now = ended
        if self.work:
            self.scheduler.advance(self.work)
        for request, _ in self.work:
            if self.numbers[request] in grown:
                request.tokens.append(0)
            if self.numbers[request] in gone:
                self.scheduler.remove(request)
                del self.numbers[request]
        self.now = now
        for number, prompt, at in arrivals:
            self.numbers[request := Request([0] * prompt, self.params, arrived=at)] = number
            self.scheduler.add(request)
        self.work = self.scheduler.schedule() or []
        changes = []
        for request, number in self.numbers.items():
            state = len(request.tokens), request.computed, len(request.block_table)
            if state != self.told.get(request):
                self.told[request] = state
                changes.append((number, *state))
        return [(self.numbers.get(request, -1), count) for request, count in self.work], changes


class _Planning(tutor_memory.Plan):
    """Project 5's plan, with copies of the bench's memory and disk. It notes each decision."""

    def __init__(self, plan: tutor_memory.Plan, disk: PrefixTree) -> None:
        self.plan, self.disk, self.ranking = plan, disk, _Ranking(plan.policy)
        self.memory = PrefixTree(self.ranking)

    def decide(self, visit: Visit) -> tuple[list[str], list[float], int]:
        self.ranking.ranks = []
        tutor_memory.answer(self, visit, self.memory, self.disk)
        return list(self.order), self.ranking.ranks, self.wish

    def arrange(self, visit: Visit) -> Sequence[str]:
        self.order = self.plan.arrange(visit)
        return self.order

    def tell(self, visit: Visit, blocks: tutor_memory.Blocks) -> None:
        self.plan.tell(visit, blocks)

    def save(self, visit: Visit, blocks: tutor_memory.Blocks, stored: int) -> int:
        self.wish = self.plan.save(visit, blocks, stored)
        return self.wish


class _Ranking:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.ranks = policy, list[float]()

    def rank(self, fingerprint: bytes) -> float:
        self.ranks.append(self.policy.rank(fingerprint))
        return self.ranks[-1]

    def evicted(self, fingerprint: bytes) -> None:
        self.policy.evicted(fingerprint)
