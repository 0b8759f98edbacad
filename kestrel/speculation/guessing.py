"""Add a row for each guess to the step that the scheduler has planned (appendix 33)."""

from __future__ import annotations

import copy
import time
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler, Work
from kestrel.kernels.interface import Array, to_numpy
from kestrel.speculation.chooser import Chooser

if TYPE_CHECKING:
    from kestrel.engine.runner import Runner


class GuessingRunner:
    """Wraps any runner. The plain step gets the logits that it asked for, and no others."""

    def __init__(self, runner: Runner, scheduler: Scheduler, chooser: Chooser) -> None:
        self.plain, self.scheduler, self.chooser = runner, scheduler, chooser
        # These three are for the step under way.
        self.guesses: dict[Request, list[int]] = {}
        self.logits: dict[Request, Array] = {}  # row i follows guess i
        self.rows = 0  # without the guesses

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def run(self, work: Work) -> tuple[list[Request], Array]:
        """Each guess goes in as a copy of its request that has already taken that token."""
        start, ahead = time.perf_counter(), self._guess(work)
        self.chooser.budget.balance -= time.perf_counter() - start
        if not ahead:
            return self._timed(work)
        wider = [(each, count) for r, count in work for each in (r, *ahead.get(r, ()))]
        ready, logits = self._timed(wider)
        row = {request: index for index, request in enumerate(ready)}
        self.logits = {r: logits[[row.pop(c) for c in copies]] for r, copies in ahead.items()}
        return list(row), logits[list(row.values())]

    def end_step(self, kept: int) -> None:
        """Each guess that was kept saved a token's share of a step, and each one cost a row."""
        step, rows = self.chooser.costs.step, self.rows
        if made := sum(map(len, self.guesses.values())):
            self.chooser.budget.balance += (1 + kept / rows) * step(rows) - step(rows + made)
        self.chooser.end_step()
        self.guesses, self.logits = {}, {}

    def _timed(self, work: Work) -> tuple[list[Request], Array]:
        start, (ready, logits) = time.perf_counter(), self.plain.run(work)
        if all(count == 1 for _, count in work):
            to_numpy(logits[:1, :1])  # which waits for a GPU
            self.chooser.costs.learn(len(work), time.perf_counter() - start)
        self.chooser.budget.allow(time.perf_counter() - start)
        return ready, logits

    def _guess(self, work: Work) -> dict[Request, list[Request]]:
        """Only guesses that get a slot go in. Nobody is preempted for one."""
        model, self.rows = self.plain.model, sum(count for _, count in work)
        room = min(model.max_tokens - self.rows, model.max_seqs - len(work))
        decoding = [r for r, _ in work if r.pending == 1 and len(r.tokens) > r.prompt_tokens]
        ahead: dict[Request, list[Request]] = {}
        for request, guesses in self.chooser.choose(decoding, self.rows, room).items():
            if copies := list(takewhile(self.scheduler.grow, _ahead(request, guesses))):
                ahead[request], self.guesses[request] = copies, guesses[: len(copies)]
        return ahead


def _ahead(request: Request, guesses: list[int]) -> list[Request]:
    """The request as it would be after one guess, after two, and so on. All share its blocks."""
    copies = [copy.copy(request) for _ in guesses]
    for taken, each in enumerate(copies, 1):
        each.tokens, each.computed = request.tokens + guesses[:taken], request.computed + taken
    return copies
