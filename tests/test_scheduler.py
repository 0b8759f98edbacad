import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import VOCAB, assert_all_returned, bits, greedy, prompt

from kestrel import Parts, SamplingParams
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.runner import Runner
from kestrel.engine.scheduler import Scheduler

B = 16
both_ways = pytest.mark.parametrize("caching", [True, False])


def test_the_pool_counts_holders():
    pool = BlockPool(2, B)
    block = pool.allocate()
    pool.share(block)
    pool.release(block)
    assert pool.free == 1
    pool.release(block)
    assert pool.free == 2
    with pytest.raises(RuntimeError, match="is free"):
        pool.release(block)


def test_a_step_serves_running_requests_and_fills_up_with_a_chunk():
    scheduler = Scheduler(BlockPool(99, B), Cache(), max_seqs=2, max_tokens=10)
    requests = [Request([0] * length) for length in (4, 20, 3)]
    for request in requests:
        scheduler.add(request)
    steps = []
    for step in range(4):
        work = scheduler.schedule()
        steps.append([(requests.index(request), count) for request, count in work])
        scheduler.advance(work)
        for request, _ in work:
            request.tokens += [0] * (request.pending == 0)
        if step == 2:
            scheduler.remove(requests[0])
    assert steps == [[(0, 4), (1, 6)], [(0, 1), (1, 9)], [(0, 1), (1, 5)], [(1, 1), (2, 3)]]


def test_a_prompt_larger_than_the_pool_is_refused_at_once(make, alone):
    llm = make(num_blocks=4)
    with pytest.raises(ValueError, match="num_blocks"):
        llm.engine.add_request(prompt(5 * B), greedy())
    assert bits(llm.generate([prompt(5)], greedy())[0]) == alone(prompt(5), greedy())


@both_ways
def test_a_request_that_outgrows_the_pool_ends_with_length(make, alone, caching):
    llm = make(num_blocks=2, enable_prefix_caching=caching)
    for length, fits in [(2 * B, 1), (2 * B, 1), (2 * B - 2, 3)]:
        [result] = llm.generate([prompt(length)], greedy(5))
        assert (result.finish_reason, bits(result)) == (
            "length",
            alone(prompt(length), greedy(fits)),
        )


def test_a_reply_ends_at_the_context_length(make):
    [result] = make(max_model_len=20).generate([prompt(17)], greedy(9))
    assert (len(result.token_ids), result.finish_reason) == (3, "length")


@both_ways
def test_two_long_prompts_do_not_fight_over_a_small_pool(make, alone, caching):
    llm = make(num_blocks=10, max_num_batched_tokens=B, enable_prefix_caching=caching)
    prompts = [prompt(8 * B, seed) for seed in range(2)]
    assert [bits(r) for r in llm.generate(prompts, greedy())] == [
        alone(p, greedy()) for p in prompts
    ]
    assert llm.stats()["computed_tokens"] == 2 * (8 * B + 5)


@both_ways
def test_preemption_changes_no_bit_even_when_sampling(make, alone, caching):
    llm = make(num_blocks=7, enable_prefix_caching=caching)
    prompts = [prompt(20 + n, n) for n in range(5)]
    params = SamplingParams(max_tokens=60, seed=4, top_p=0.9, logprobs=True, ignore_eos=True)
    results = llm.generate(prompts, params)
    assert [bits(result) for result in results] == [alone(ids, params) for ids in prompts]
    assert [result.cached_tokens for result in results] == [0] * 5
    assert llm.stats()["preemptions"] >= 3
    assert_all_returned(llm)


@both_ways
@pytest.mark.parametrize("state", ["queued", "prefilling", "decoding", "preempted"])
def test_abort_in_any_state(make, alone, state, caching):
    llm = make(num_blocks=5, max_num_batched_tokens=B, enable_prefix_caching=caching)
    other, victim = (llm.engine.add_request(prompt(20, seed), greedy(40)) for seed in range(2))
    reached = {
        "queued": lambda: True,
        "prefilling": lambda: 0 < victim.computed < 20,
        "decoding": lambda: len(victim.tokens) > 21,
        "preempted": lambda: victim.preemptions,
    }[state]
    while not reached():
        assert llm.engine.has_unfinished_requests()
        llm.engine.step()
    llm.engine.abort(victim)
    after = llm.stats()
    llm.engine.abort(victim)
    assert (llm.stats(), victim.result.finish_reason) == (after, "abort")
    while not other.result:
        llm.engine.step()
    assert bits(other.result) == alone(prompt(20, 0), greedy(40))
    assert_all_returned(llm)


@pytest.mark.parametrize("nth", range(1, 9))
@pytest.mark.parametrize("where", ["allocate", "release", "share"])
def test_ctrl_c_in_the_middle_of_the_bookkeeping(make, alone, where, nth):
    """A real SIGINT, just after the pool has changed and before its caller knows."""
    calls = []

    def interrupting(self, *arguments):
        result = getattr(BlockPool, where)(self, *arguments)
        calls.append(result)
        if len(calls) == nth:
            signal.raise_signal(signal.SIGINT)
        return result

    pool = type("Pool", (BlockPool,), {where: interrupting})
    llm = make(num_blocks=5, max_num_batched_tokens=B, parts=Parts(pool=pool))
    prompts = [prompt(20, seed) for seed in range(3)]
    with pytest.raises(KeyboardInterrupt):
        llm.generate(prompts, greedy(40))
    assert_all_returned(llm)
    assert [bits(r) for r in llm.generate(prompts, greedy(40))] == [
        alone(p, greedy(40)) for p in prompts
    ]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("step", [1, 2, 5, 25])
def test_an_exception_in_the_model(make, alone, error, step):
    class Failing(Runner):
        steps = 0

        def forward(self, spans):
            self.steps += 1
            if self.steps == step:
                raise error
            return super().forward(spans)

    llm = make(num_blocks=5, max_num_batched_tokens=B, parts=Parts(runner=Failing))
    prompts = [prompt(20, seed) for seed in range(3)]
    with pytest.raises(error):
        llm.generate(prompts, greedy(40))
    assert_all_returned(llm)
    assert bits(llm.generate(prompts, greedy(40))[0]) == alone(prompts[0], greedy(40))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([], "empty"),
        ("", "empty"),
        ([5, -1], "-1, at position 1"),
        ([VOCAB], f"0 to {VOCAB - 1}"),
        ([1.0], "not a token id"),
        ([True], "not a token id"),
        (None, "not NoneType"),
        (b"bytes", "not bytes"),
        ([5] * 1024, "context length"),
        ("text", "no tokenizer.json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_prompt_queues_nothing(make, alone, bad, cause):
    llm = make()
    with pytest.raises(ValueError, match=cause):
        llm.generate([prompt(5), bad], greedy())
    assert llm.stats()["waiting"] == 0
    assert bits(llm.generate([prompt(5)], greedy())[0]) == alone(prompt(5), greedy())


def test_the_forms_that_prompts_may_take(make, alone):
    llm, ids = make(), prompt(5)
    for prompts in (ids, [ids], (tuple(ids),), np.array([ids]), np.array(ids), iter([ids])):
        assert [bits(result) for result in llm.generate(prompts, greedy())] == [
            alone(ids, greedy())
        ]
    assert llm.generate([]) == []
    with pytest.raises(ValueError, match="2 prompts, but 1"):
        llm.generate([ids, ids], [greedy()])


@pytest.mark.parametrize(
    "option",
    [
        {"block_size": 0},
        {"num_blocks": -1},
        {"max_num_seqs": 1.5},
        {"dtype": "int8"},
        {"dtype": "float16"},
        {"device": "tpu"},
        {"kernels": "fast"},
        {"eviction": "random"},
        {"max_model_len": 5000},
        {"tensor_parallel_size": 0},
        {"cache_dir": "unused", "enable_prefix_caching": False},
    ],
    ids=str,
)
def test_a_bad_option_is_named(make, option):
    name, value = next(iter(option.items()))
    with pytest.raises(ValueError, match=f"{name}|{value}"):
        make(**option)


def test_threads_can_share_an_engine(make, alone):
    llm, prompts = make(num_blocks=8), [prompt(20, seed % 5) for seed in range(12)]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda ids: bits(llm.generate([ids], greedy(30))[0]), prompts)
    assert list(found) == [alone(ids, greedy(30)) for ids in prompts]
    assert_all_returned(llm)


def test_a_closed_engine_says_so_and_keeps_its_counts(make):
    with make() as llm:
        llm.generate([prompt(5)], greedy(3))
        unfinished = llm.engine.add_request(prompt(5))
    llm.close()
    assert (llm.stats()["generated_tokens"], unfinished.finish_reason) == (3, "abort")
    with pytest.raises(ValueError, match="closed"):
        llm.generate([prompt(5)])
