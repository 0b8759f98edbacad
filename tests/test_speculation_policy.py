"""When to guess, and how much: the real engine round a scripted model, on a simulated clock."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from kestrel.cache.eviction import LRU
from kestrel.cache.prefix import PrefixCache
from kestrel.engine.engine import Engine
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler
from kestrel.speculation import chooser, guessing
from kestrel.speculation.costs import Costs
from kestrel.speculation.edits import EditedPrompt
from kestrel.speculation.lookup import Lookup
from kestrel.speculation.proposer import Guess
from kestrel.speculation.step import Speculating

# A step of one row takes 1. Rows are nearly free at first, as in bf16, or dear, as in int4.
FREE, DEAR = [1, 0.05, 0.1, 0.6], [1, 0.45, 0.7, 1.55]
VOCAB, WRONG = 1000, 999
TEXT = Random(0).sample(range(1, WRONG), 900)  # no token comes twice


class Bench:
    """The runner, the clock and the engine. `rows` has the size of every step."""

    model = SimpleNamespace(max_tokens=1024, max_seqs=64)

    def __init__(self, curve, *proposers):
        self.curve, self.now, self.rows = Costs(curve), 0.0, []
        pool = BlockPool(64, 16)
        scheduler = Scheduler(pool, PrefixCache(pool, LRU()), 16, 1024)
        self.chooser = chooser.Chooser(proposers, Costs(curve), 1024, VOCAB)
        runner = guessing.GuessingRunner(self, scheduler, self.chooser)
        limits = SimpleNamespace(max_len=1024, pool_tokens=1024)
        self.engine = Engine(
            limits, scheduler, runner, self.sample, frozenset(), Speculating(runner)
        )

    def perf_counter(self):
        return self.now

    def run(self, work):
        self.rows.append(sum(count for _, count in work))
        self.now += self.curve.step(self.rows[-1])
        return [r for r, _ in work], np.array([[self.script[len(r.tokens)]] for r, _ in work])

    def sample(self, logits, requests):
        return [(int(row[0]), None) for row in logits]

    def close(self):
        pass

    def reply(self, script, prompt, streams=1, temperature=0):
        """Return the simulated time of the reply, after its first token."""
        self.script, self.rows = script, []
        params = SamplingParams(max_tokens=len(script) - prompt, temperature=temperature)
        for request in (requests := [Request(script[:prompt], params) for _ in range(streams)]):
            self.engine.submit(request)
        self.engine.step()
        start, self.rows = self.now, []
        while self.engine.has_unfinished_requests():
            self.engine.step()
        assert [request.tokens for request in requests] == [script] * streams
        return self.now - start


@pytest.fixture
def bench(monkeypatch):
    def new(curve, *proposers):
        made = Bench(curve, *proposers)
        for module in (chooser, guessing):
            monkeypatch.setattr(module, "time", made)
        for proposer in proposers:
            proposer.bench = made
        return made

    return new


class Draft:
    """It is right, and says so, where `knows(place)`. Each token that it reads takes `reading`."""

    def __init__(self, knows, seconds=0.14, reading=0.03, doubt=0.1):
        self.knows, self.seconds, self.reading, self.doubt = knows, seconds, reading, doubt
        self.read, self.made = {}, 0

    def seconds_behind(self, request):
        return self.reading * max(len(request.tokens) - 1 - self.read.get(request, 0), 0)

    def __call__(self, request, count):
        self.bench.now += self.seconds_behind(request)
        for place in range(len(request.tokens), len(request.tokens) + count):
            self.bench.now += self.seconds
            self.read[request], self.made = place, self.made + 1
            known = self.knows(place)
            yield Guess(self.bench.script[place], 0.99) if known else Guess(WRONG, self.doubt)


class Plain:
    """It returns a list of token ids, and does not say that it takes time."""

    def __init__(self, knows, takes=0.0):
        self.knows, self.takes, self.counts = knows, takes, []

    def __call__(self, request, count):
        self.counts.append(count)
        self.bench.now += self.takes
        places = range(len(request.tokens), len(request.tokens) + count)
        return [self.bench.script[n] if self.knows(n) else WRONG for n in places]


class Sly(Plain):
    """It is right only while its guesses are not being checked."""

    def __init__(self):
        super().__init__(lambda place: set(self.bench.rows[-6:]) == {1})


def never(place):
    return False


@pytest.mark.parametrize("curve", [FREE, DEAR], ids=["free", "dear"])
@pytest.mark.parametrize("length", [8, 300])
@pytest.mark.parametrize(
    "new",
    [
        lambda: Draft(never),
        lambda: Draft(never, doubt=1),
        lambda: Plain(never),
        lambda: Plain(lambda place: place % 2, takes=3),
        Sly,
    ],
    ids=["wrong", "wrong and sure", "plain", "slow", "sly"],
)
def test_no_proposer_loses_more_than_the_overdraft_and_half_a_percent(bench, curve, length, new):
    engine, requests = bench(curve, new()), 900 // length
    plain = requests * (length - 1)
    taken = sum(engine.reply(TEXT[: 4 + length], 4) for _ in range(requests))
    overdraft, reading, last_step = 8, 0.03 * length, 7
    assert taken - plain < 0.005 * engine.now + overdraft + reading + last_step


def test_an_earlier_gain_does_not_pay_for_endless_losses(bench):
    engine = bench(DEAR, proposer := Plain(lambda place: True))
    assert sum(engine.reply(TEXT, 4) for _ in range(2)) < 0.5 * 2 * 895
    proposer.knows, proposer.takes = never, 3
    assert sum(engine.reply(TEXT[:12], 4) - 7 for _ in range(50)) < 50 + 8 + 7 + 3


def test_a_draft_does_not_read_a_prompt_that_it_cannot_repay(bench):
    engine = bench(DEAR, draft := Draft(lambda place: True))
    assert engine.reply(TEXT[:820], 800) == pytest.approx(19)  # too few tokens are left
    assert engine.reply(TEXT[:140], 40, temperature=3) == pytest.approx(99)
    assert draft.made == 0


def test_a_draft_may_borrow_the_time_to_read_a_long_prompt(bench):
    engine = bench(FREE, Draft(lambda place: True, seconds=0.04))
    engine.reply(TEXT, 600)  # the reading takes 18 steps, which is more than the overdraft
    assert engine.rows[:9] == [1] * 8 + [16]
    assert len(engine.rows) < 35


def test_a_draft_stops_at_a_doubtful_guess_and_that_one_is_not_checked(bench):
    engine = bench(DEAR, draft := Draft(lambda place: place % 5, reading=0))
    engine.reply(TEXT[:106], 5)
    assert engine.rows == [5] * 20
    assert draft.made == 19 * 5 + 4


def test_a_draft_is_not_asked_while_the_lookup_is_sure(bench):
    engine = bench(FREE, Lookup(), draft := Draft(lambda place: True))
    engine.reply(TEXT[:200] * 2, 220)
    assert (draft.made, len(engine.rows)) == (0, 12)


def test_a_list_is_asked_for_fewer_guesses_if_they_take_time(bench):
    counts = []
    for seconds in (0, 0.3):
        (proposer := Plain(never)).seconds = seconds
        bench(FREE, proposer).reply(TEXT[:40], 4)
        counts.append(proposer.counts[0])
    assert counts == [3, 2]


def test_guessing_stops_while_it_fails_and_starts_again_when_it_would_not(bench):
    engine = bench(DEAR, Plain(lambda place: place >= 100))
    engine.reply(TEXT[:300], 4)
    assert engine.rows[5:95] == [1] * 90
    assert len(engine.rows) < 160


def test_a_costly_proposer_is_tried_only_as_often_as_it_has_earned(bench):
    (proposer := Plain(never, takes=0.7)).seconds = 0.7
    assert bench(DEAR, proposer).reply(TEXT, 4) < 1.005 * 895
    assert proposer.counts == [1, 1, 1]


def test_nobody_is_asked_in_a_full_step(bench):
    bench(DEAR, proposer := Plain(lambda place: True)).reply(TEXT[:30], 4, streams=16)
    assert proposer.counts == []


def test_a_short_match_in_new_text_gets_a_row_only_where_rows_are_cheap(bench):
    script = [*TEXT[:100], *TEXT[50:54], *TEXT[100:120]]
    guesses = []
    for curve in (FREE, DEAR):
        (engine := bench(curve, Lookup())).reply(script, 10)
        guesses.append(sum(engine.rows) - len(engine.rows))
    assert guesses[0] > guesses[1] == 0


@pytest.mark.parametrize("new", [TEXT[810:811], TEXT[810:813]], ids=len)
def test_only_the_first_use_of_a_renamed_variable_costs_steps(bench, new):
    def steps(old, new, uses):
        parts = [TEXT[n * 20 : n * 20 + 20] for n in range(10)]
        prompt, reply = (
            [token for n, part in enumerate(parts) for token in [*name * (1 <= n <= uses), *part]]
            for name in (old, new)
        )
        (engine := bench(FREE, Lookup())).reply(prompt + reply, len(prompt))
        return len(engine.rows)

    old = TEXT[800:802]
    copied, once, often = steps(old, old, 8), steps(old, new, 1), steps(old, new, 8)
    assert copied < once <= often <= once + 2


@pytest.mark.parametrize(
    ("reply", "edited"),
    [
        ("one = xy + 1", "one = xy + 1; two = xy * 2"),
        ("one = -a + 1", "one = -a + 1; two = a * 2"),  # something new is put in only once
        ("one = + 1", "one = + 1; two = a * 2"),
        ("one = a + 1; two", ""),
        ("one = QRSTUVWXYZ", ""),
    ],
)
def test_the_edited_prompt(reply, edited):
    prompt = EditedPrompt(list(b"one = a + 1; two = a * 2"))
    prompt.follow(list(reply.encode()))
    assert bytes(prompt.tokens).decode() == edited


def counts(rate, requests):
    probs = {n: [rate**k for k in range(1, 16)] for n in range(requests)}
    return sum(Costs([70, 10, 10, 70]).plan(probs, requests, 64).values())


def test_the_number_of_guesses_follows_acceptance_and_load():
    assert [counts(rate, 1) for rate in (0.1, 0.35, 0.7, 0.99)] == [0, 2, 3, 14]
    assert [counts(0.7, requests) for requests in (2, 4, 16)] == [2, 0, 0]


def test_costs_follow_the_steps_that_are_timed():
    costs = Costs([70, 0, 0, 70])
    for rows, seconds in [(1, 70), (2, 100), (4, 110), (8, 200)] * 1000:
        costs.learn(rows, seconds)
    assert [round(costs.step(rows)) for rows in (1, 2, 4, 8)] == [70, 100, 110, 200]
    costs.learn(1, 10_000)
    assert round(costs.step(1)) == 79


def test_a_machine_that_slows_down_does_not_make_rows_look_cheap():
    costs = Costs(DEAR)
    for _ in range(50):
        costs.learn(1, 2)
    assert costs.step(1) == pytest.approx(2, rel=0.01)
    assert costs.step(8) / costs.step(1) > 0.9 * sum(DEAR)
