"""Decide which proposers to ask before a step, and which guesses to check (appendix 33)."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from weakref import WeakKeyDictionary

from kestrel.engine.request import Request
from kestrel.speculation.budget import Budget
from kestrel.speculation.costs import Costs
from kestrel.speculation.proposer import Guess, Proposer, checked, is_generator
from kestrel.speculation.record import MOST_GUESSES, Record

log = logging.getLogger("kestrel")
HOPEFUL = {None: [0.9] * MOST_GUESSES}  # if even these would not pay, nothing is tried
SURE = 0.7  # with a first guess as likely as this, no later proposer is asked
HORIZON = 4  # a proposer that has been needed for n steps expects 4n more tokens to guess
STOPPING = 0.1  # a generator can stop at a doubtful guess. That is worth this much acceptance rate
MARGIN = 2.5  # it goes on only if the next guess may repay its time this many times


@dataclass
class Offer:
    """What one proposer has guessed for one request, in this step."""

    record: Record
    start: int  # the place in the request of the first guess
    guesses: list[Guess] = field(default_factory=list)
    probs: list[float] = field(default_factory=list)  # that each is kept


class Chooser:
    """It decides only how fast a reply comes. `proposers` has the quickest first."""

    def __init__(
        self, proposers: Sequence[Proposer], costs: Costs, max_len: int, vocab_size: int
    ) -> None:
        self.proposers, self.costs, self.budget = proposers, costs, Budget()
        self.max_len, self.vocab_size = max_len, vocab_size
        self.records: WeakKeyDictionary[Request, list[Record]] = WeakKeyDictionary()
        self.offers: dict[Request, list[Offer]] = {}  # for the step under way
        self._warned = False

    def choose(self, decoding: Sequence[Request], rows: int, room: int) -> dict[Request, list[int]]:
        """The guesses to check, in a step that has `rows` without them, and room for `room`."""
        if not (self.budget.is_open(self.costs.step(1)) and self.costs.plan(HOPEFUL, rows, room)):
            return {}
        best = {}
        for request in decoding:
            if offers := self._offers(request, rows, room):
                self.offers[request] = offers
                best[request] = max(offers, key=lambda offer: sum(offer.probs))
        plan = self.costs.plan({r: offer.probs for r, offer in best.items()}, rows, room)
        return {r: [guess.token for guess in best[r].guesses[:n]] for r, n in plan.items()}

    def end_step(self) -> None:
        """A guess that was not checked is marked too, if its token has come."""
        for request, offers in self.offers.items():
            for offer in offers:
                offer.record.mark(offer.guesses, request.tokens[offer.start :])
        self.offers = {}

    def _offers(self, request: Request, rows: int, room: int) -> list[Offer]:
        if request not in self.records:
            self.records[request] = [Record(request.params.temperature) for _ in self.proposers]
        end = min(request.prompt_tokens + request.params.max_tokens, self.max_len)
        left = end - len(request.tokens) - 1  # a guess of the last token would save nothing
        offers: list[Offer] = []
        for proposer, record in zip(self.proposers, self.records[request], strict=True):
            needed = left > 0 and all(offer.probs[0] < SURE for offer in offers)
            record.needed = record.needed + 1 if needed else 0
            if needed and (offer := self._consider(proposer, record, request, rows, room, left)):
                offers.append(offer)
        return offers

    def _consider(
        self, proposer: Proposer, record: Record, request: Request, rows: int, room: int, left: int
    ) -> Offer | None:
        """Ask it if it promises to repay its catching up, or if it has saved up for a trial."""
        seconds, step = getattr(proposer, "seconds", 0), self.costs.step(1)
        behind = proposer.seconds_behind(request) if hasattr(proposer, "seconds_behind") else 0
        lazy = is_generator(proposer)
        count, saving = self.costs.best_run(min(record.rate() + lazy * STOPPING, 1), rows, seconds)
        is_trial = saving * min(HORIZON * record.needed, left) <= behind
        if is_trial and not record.may_try((behind + seconds) / step):
            return None
        self.budget.lend(behind)
        count = min(MOST_GUESSES if lazy else max(count, 1), left, room)
        start, offer = time.perf_counter(), Offer(record, len(request.tokens))
        try:
            for given in islice(proposer(request, count), count):
                offer.guesses.append(guess := checked(given, self.vocab_size))
                offer.probs.append(record.prob(guess) * (offer.probs[-1] if offer.probs else 1))
                if lazy and not self._worth_another(offer, rows, seconds):
                    break
        except Exception:
            if not self._warned:
                log.warning("The proposer failed. Answers are unaffected.", exc_info=True)
            self._warned, offer.guesses = True, []
        record.credit -= is_trial * (time.perf_counter() - start) / step
        return offer if offer.guesses else None

    def _worth_another(self, offer: Offer, rows: int, seconds: float) -> bool:
        step, so_far = self.costs.step, rows + len(offer.guesses)
        row = step(so_far + 1) - step(so_far)
        return offer.probs[-1] * step(rows) / rows >= row + MARGIN * seconds
