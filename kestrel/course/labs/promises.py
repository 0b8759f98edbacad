"""Project 4's bench: changing traffic, a promise to each request, and a pretend clock."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kestrel.course.labs.short_waits import BLOCK, Arrival, BrokenRule, Kind, audit_shares
from kestrel.engine.cache import Cache
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler, Work

BLOCKS, SEATS, BUDGET = 400, 64, 2048
LONGEST_CHAT, LONGEST_REPLY = 500, 400  # tokens in a chat's prompt, and in any reply
LAST_SECOND = 1000  # all requests must have finished by then
SPELL_SECONDS = 20
SPELLS = ((4.0, 0.0), (0.0, 0.7), (1.0, 0.25))  # chats and documents a second
MARKED_SEEDS = range(100, 110)


class Promise(NamedTuple):
    """The longest wait for the first token, and between two tokens, in seconds."""

    first: float
    gap: float


CHAT, DOCUMENT = Promise(0.5, 0.04), Promise(5.0, 0.3)


def promise(request: Request) -> Promise:
    """A short prompt is a chat, and a long one is a document."""
    return CHAT if request.prompt_tokens <= LONGEST_CHAT else DOCUMENT


def step_seconds(work: Work) -> float:
    """An imaginary card: a pass over the weights, arithmetic for each token, and reading KV."""
    tokens = sum(count for _, count in work)
    context = sum(request.computed + count for request, count in work)
    return 0.02 + 0.0004 * tokens + 0.0000005 * context


class Timed(Scheduler):
    """Kestrel's scheduler, with a `clock()` that agrees with each request's `arrived`."""

    clock: Callable[[], float] = staticmethod(time.perf_counter)  # `play` puts its own here


@dataclass
class Outcome:
    """What happened to one request."""

    request: Request
    times: list[float] = field(default_factory=list)  # of its tokens, on the pretend clock

    @property
    def waits(self) -> np.ndarray:
        """The seconds before each token: from the arrival, and then from the token before."""
        return np.diff([self.request.arrived, *self.times])

    @property
    def served_well(self) -> bool:
        """Whether both halves of its promise were kept."""
        waits, (first, gap) = self.waits, promise(self.request)
        return bool(waits[0] <= first and (waits[1:] <= gap).all())


class Score(NamedTuple):
    """The share of each kind that was served well, and the longest wait for any token."""

    chats: float
    documents: float
    longest_wait: float

    @property
    def share(self) -> float:
        """The lower of the two shares, so that neither kind can be given up for the other."""
        return min(self.chats, self.documents)

    def __str__(self) -> str:
        kinds = f"chats {self.chats:.0%}, documents {self.documents:.0%}"
        return f"{self.share:.0%} served well ({kinds}), longest wait {self.longest_wait:.0f} s"


def traffic(seed: int, load: float = 1.0) -> list[Arrival]:
    """Chats, documents, and a mixture, each twice, in any order. `load` multiplies the rates."""
    random, arrivals = np.random.default_rng(seed), list[Arrival]()
    for spell, (chats, documents) in enumerate(random.permutation(SPELLS * 2)):
        for rate, least, most in (chats, 10, LONGEST_CHAT), (documents, 600, 4000):
            count = round(load * rate * SPELL_SECONDS)
            times = (spell + random.random(count)) * SPELL_SECONDS
            prompts = np.exp(random.uniform(np.log(least), np.log(most), count)).astype(int)
            replies = random.lognormal(4, 0.8, count).clip(2, LONGEST_REPLY).astype(int)
            arrivals += zip(times.tolist(), prompts.tolist(), replies.tolist(), strict=True)
    return sorted(arrivals)


def play(
    kind: Kind, arrivals: Sequence[Arrival], seats: int = SEATS, budget: int = BUDGET
) -> list[Outcome]:
    """Serve the arrivals with no model. The scheduler cannot see how long a reply will be."""
    for _, prompt, reply in arrivals:
        if not (1 <= reply <= LONGEST_REPLY and 1 <= prompt <= BLOCKS * BLOCK - reply):
            raise ValueError(
                f"A prompt of {prompt} tokens with a reply of {reply} cannot run. A reply has 1 "
                f"to {LONGEST_REPLY} tokens, and the pool holds {BLOCKS * BLOCK:,}."
            )
    scheduler = kind(BlockPool(BLOCKS, BLOCK), Cache(), seats, budget)
    params, coming = SamplingParams(max_tokens=LONGEST_REPLY), deque(sorted(arrivals))
    now, outcomes, live = 0.0, list[Outcome](), dict[Request, _Account]()
    vars(scheduler)["clock"] = lambda: now
    while coming or live:
        if not live:
            now = max(now, coming[0][0])
        while coming and coming[0][0] <= now:
            at, prompt, reply = coming.popleft()
            request = Request([0] * prompt, params, arrived=at)
            outcomes.append(Outcome(request))
            live[request] = _Account(outcomes[-1].times, prompt, prompt + reply)
            scheduler.add(request)
        work = scheduler.schedule()
        _audit(work, live, seats, budget)
        now += step_seconds(work)
        if now > LAST_SECOND:
            raise BrokenRule(f"After {LAST_SECOND:,} s, {len(live)} requests have not finished.")
        scheduler.advance(work)
        for request, count in work:
            account = live[request]
            account.computed += count
            if account.computed == account.length:
                request.tokens.append(0)
                account.length += 1
                account.times.append(now)
            if account.length == account.last_length:
                scheduler.remove(request)
                del live[request]
    return outcomes


def score(
    kind: Kind,
    seeds: Iterable[int] = MARKED_SEEDS,
    *,
    load: float = 1.0,
    seats: int = SEATS,
    budget: int = BUDGET,
) -> Score:
    """Play each seed's traffic on a new scheduler, and sum up all the requests."""
    outcomes = [x for seed in seeds for x in play(kind, traffic(seed, load), seats, budget)]
    chats, documents = (
        fmean([x.served_well for x in outcomes if promise(x.request) == made] or [1])
        for made in (CHAT, DOCUMENT)
    )
    return Score(chats, documents, max((float(x.waits.max()) for x in outcomes), default=0))


@dataclass(slots=True)
class _Account:
    """The bench's own record of a request, which the scheduler never sees."""

    times: list[float]
    length: int
    last_length: int
    computed: int = 0


def _audit(work: Work, live: dict[Request, _Account], seats: int, budget: int) -> None:
    """Hold a plan to the limits. A request that was preempted has its count set back to 0."""
    blocks = seated = 0
    for request, account in live.items():
        if len(request.tokens) != account.length or request.computed not in (0, account.computed):
            raise BrokenRule("It changed `tokens` or `computed`. Only a step may add to them.")
        account.computed, held = request.computed, len(request.block_table)
        if held * BLOCK < request.computed:
            raise BrokenRule("A request lost its blocks, and still counts its tokens as computed.")
        blocks, seated = blocks + held, seated + (held > 0)
    if blocks > BLOCKS or seated > seats:
        raise BrokenRule(f"There are only {seats} seats and {BLOCKS} blocks.")
    if not work:
        raise BrokenRule("Requests are left, so `schedule` must return a list with work in it.")
    audit_shares(work, live, budget)
