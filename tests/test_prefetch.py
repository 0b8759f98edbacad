"""Blocks come from the disk in the background, and only the request that needs them waits."""

import threading

import pytest
from serving import until
from support import assert_all_returned, bits, greedy, prompt

from kestrel import Parts
from kestrel.cache.store import DiskStore

B = 16
LONG, SHORT = prompt(20 * B + 1), prompt(2 * B + 1, seed=1)


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


@pytest.fixture
def slow(make, tmp_path, gate):
    """An engine whose store has LONG's blocks, and gives none of them until the gate opens."""
    with make(cache_dir=tmp_path) as llm:
        llm.generate([LONG], greedy(1))

    class Slow(DiskStore):
        def load(self, fingerprint):
            loads.append(threading.current_thread())
            assert not self.path(fingerprint).exists() or gate.wait(60)
            return super().load(fingerprint)

    def start(**options):
        return make(cache_dir=tmp_path, parts=Parts(store=Slow), **options), loads

    loads = []
    return start


def finish(llm):
    while llm.engine.has_unfinished_requests():
        llm.engine.step()


def test_others_run_and_start_while_one_waits(slow, gate, alone):
    llm, loads = slow()
    engine, engine.disk_wait = llm.engine, 0.01
    before = engine.add_request([5, 6], greedy(30))
    engine.step()
    waiting, after = engine.add_request(LONG, greedy()), engine.add_request(SHORT, greedy())
    until(lambda: engine.step() is None or (before.result and after.result))
    assert (waiting.computed, llm.stats()["waiting"]) == (0, 1)
    gate.set()
    finish(llm)
    assert waiting.cached_tokens == 20 * B == llm.stats()["disk_hit_blocks"] * B
    assert [bits(r.result) for r in (waiting, after)] == [alone(p, greedy()) for p in (LONG, SHORT)]
    assert threading.current_thread() not in loads
    assert_all_returned(llm)


def test_a_step_with_nothing_else_to_run_waits(slow, gate):
    llm, _ = slow()
    request = llm.engine.add_request(LONG, greedy())
    threading.Timer(0.2, gate.set).start()
    assert llm.engine.step() == [request] and request.cached_tokens == 20 * B


def test_requests_with_one_prefix_read_it_once(slow, gate):
    llm, loads = slow()
    gate.set()
    results = llm.generate([LONG] * 3, greedy())
    assert [result.cached_tokens for result in results] == [20 * B] * 3
    assert (len(loads), llm.stats()["disk_hit_blocks"]) == (20, 20)


def test_one_that_waits_keeps_its_room(slow, gate):
    llm, _ = slow(num_blocks=22)
    llm.engine.disk_wait = 0.01
    first, second = (llm.engine.add_request(ids, greedy()) for ids in (LONG, SHORT))
    assert [llm.engine.step() for _ in range(3)] == [[]] * 3
    gate.set()
    finish(llm)
    assert (first.cached_tokens, second.finish_reason) == (20 * B, "length")


def test_an_abort_gives_back_what_has_come_and_ends_the_thread(slow, gate):
    llm, loads = slow()
    cache, llm.engine.disk_wait = llm.engine.scheduler.cache, 0
    request = llm.engine.add_request(LONG, greedy())
    llm.engine.step()
    gate.set()
    until(lambda: cache.poll() or cache.idle)
    llm.engine.abort(request)
    assert llm.stats()["free_blocks"] == 64
    until(lambda: not loads[0].is_alive())


def test_running_requests_may_take_the_room_of_blocks_that_have_come(slow, gate, alone):
    llm, _ = slow(num_blocks=22)
    engine, cache = llm.engine, llm.engine.scheduler.cache
    grower = engine.add_request([5, 6], greedy(100))
    engine.step()
    request = engine.add_request(LONG, greedy())
    for _ in range(20):  # by now the grower has a second block, and the other no longer fits
        engine.step()
    gate.set()
    until(lambda: cache.poll() or not cache.prefetcher.under_way)
    assert cache.prefetcher.held == 20
    finish(llm)
    assert (grower.preemptions, request.cached_tokens) == (0, 20 * B)
    assert bits(request.result) == alone(LONG, greedy())
    assert_all_returned(llm)


def test_making_room_spares_the_part_of_the_prefix_that_is_in_memory(slow, gate):
    llm, _ = slow(num_blocks=24)
    gate.set()
    llm.generate([LONG[: 10 * B + 1]], greedy(1))
    llm.generate([prompt(13 * B + 1, seed=2)], greedy(1))  # now LONG's blocks are the oldest
    assert llm.generate([LONG], greedy(1))[0].cached_tokens == 20 * B
    assert (llm.stats()["memory_hit_blocks"], llm.stats()["disk_hit_blocks"]) == (10, 20)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_reading_thread_that_dies_is_a_miss(slow, alone):
    llm, _ = slow()
    llm.engine.scheduler.cache.read_block = lambda fingerprint: 1 / 0
    [result] = llm.generate([LONG], greedy())
    assert (result.cached_tokens, bits(result)) == (0, alone(LONG, greedy()))
