import hashlib

import pytest
from support import assert_all_returned, bits, greedy, prompt

from kestrel import Parts
from kestrel.cache.eviction import LRU
from kestrel.cache.fingerprint import fingerprints, root
from kestrel.cache.tree import PrefixTree

B = 16


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("length", "reused"), [(B - 1, 0), (B, 0), (B + 1, B), (2 * B, B)])
def test_prompts_at_a_blocks_edge(make, alone, length, reused, together):
    llm, ids, seen = make(), prompt(length), {}
    requests = [llm.engine.add_request(ids, greedy(20)) for _ in range(1 + together)]
    while llm.engine.has_unfinished_requests():
        llm.engine.step()
        for name, entry in llm.engine.scheduler.cache.tree.entries.items():
            content = llm.engine.runner.copy_block(entry.block)().tobytes()
            assert seen.setdefault(name, content) == content, "a published block was written to"
        if len(requests) == 1 and requests[0].result:
            requests.append(llm.engine.add_request(ids, greedy(20)))
    assert [request.cached_tokens for request in requests] == [0, reused]
    assert [bits(request.result) for request in requests] == [alone(ids, greedy(20))] * 2
    assert len(seen) == (length + 19) // B
    assert_all_returned(llm)


def test_only_what_was_computed_is_published(make, alone):
    llm, ids = make(max_num_batched_tokens=B), prompt(8 * B)
    request = llm.engine.add_request(ids, greedy())
    llm.engine.step()
    llm.engine.abort(request)
    [again] = llm.generate([ids], greedy())
    assert (again.cached_tokens, bits(again)) == (B, alone(ids, greedy()))


def test_the_same_block_after_another_prefix_is_not_shared(make, alone):
    a, c, d = (prompt(B, seed) for seed in range(3))
    llm = make()
    llm.generate([[*a, *c, 5], [*d, 5]], greedy())
    [result] = llm.generate([[*d, *c, 5]], greedy())
    assert (result.cached_tokens, bits(result)) == (B, alone([*d, *c, 5], greedy()))


def test_key_fields_keep_their_edges():
    assert len({root("ab", "c"), root("a", "bc"), root("abc", ""), root("abc", None)}) == 4


def test_fingerprints_are_the_documented_hashes():
    first = hashlib.sha256(b"r" + b"\1\0\0\0\0\1\0\0").digest()
    second = hashlib.sha256(first + b"\3\0\0\0\4\0\0\0").digest()
    assert fingerprints([1, 256, 3, 4, 5], 2, b"r") == [first, second]
    assert root({"b": 1, "a": 2}, None) == hashlib.sha256(b'[{"a": 2, "b": 1}, null]').digest()


@pytest.mark.parametrize("length", [1, B + 1])
def test_a_pool_full_of_nan(make, alone, length):
    llm = make()
    llm.engine.runner.kv[:] = 0xFFFF
    assert bits(llm.generate([prompt(length)], greedy())[0]) == alone(prompt(length), greedy())


def test_tenants_share_nothing(make):
    llm = make()
    salts = ["a", "b", "a", None, "", "b"]
    found = [llm.generate([prompt(40)], greedy(), cache_salt=s)[0].cached_tokens for s in salts]
    assert found == [0, 0, 32, 0, 0, 32]


def test_generated_tokens_are_cached_too(make, alone):
    llm = make()
    [first] = llm.generate([prompt(10)], greedy(40))
    turn = prompt(10) + first.token_ids + prompt(5, seed=1)
    [second] = llm.generate([turn], greedy())
    assert (second.cached_tokens, bits(second)) == (48, alone(turn, greedy()))


def test_a_reply_that_encodes_to_other_ids(make, talker):
    llm, opening = make(talker), prompt(20, vocab=49152)
    [first] = llm.generate([opening], greedy(150))
    spoken, resent = opening + first.token_ids, opening + llm.tokenizer.encode(first.text)
    differs = next(
        i for i, pair in enumerate(zip(spoken, resent, strict=False)) if len(set(pair)) > 1
    )
    [second] = llm.generate([resent], greedy())
    assert second.cached_tokens == differs // B * B < 160
    assert bits(second) == bits(make(talker).generate([resent], greedy())[0])


@pytest.mark.parametrize("budget", [B, 512])
def test_one_batch_computes_a_shared_prefix_once(make, alone, budget):
    llm = make(max_num_batched_tokens=budget)
    prompts = [prompt(5 * B) + prompt(3, seed) for seed in range(1, 7)]
    results = llm.generate(prompts, greedy(1))
    assert llm.stats()["computed_tokens"] == 5 * B + 6 * 3
    assert [bits(result) for result in results] == [alone(ids, greedy(1)) for ids in prompts]


def test_a_waiter_carries_on_when_the_request_it_waits_for_is_aborted(make, alone):
    llm, ids = make(max_num_batched_tokens=2 * B), prompt(5 * B + 1)
    leader, waiter = (llm.engine.add_request(ids, greedy()) for _ in range(2))
    llm.engine.step()
    llm.engine.abort(leader)
    while not waiter.result:
        llm.engine.step()
    assert (waiter.cached_tokens, bits(waiter.result)) == (2 * B, alone(ids, greedy()))


def test_lru_takes_the_tail_of_the_oldest_prefix(make):
    llm = make(num_blocks=7)
    a, b, c = (prompt(length * B + 1, seed) for seed, length in enumerate((3, 3, 1)))
    found = [llm.generate([ids], greedy(1))[0].cached_tokens for ids in (a, b, a, c, a, b)]
    assert found == [0, 0, 3 * B, 0, 3 * B, 2 * B]


def test_a_policy_of_ones_own_ranks_and_still_loses_only_leaves(make):
    class Newest(LRU):
        """Its favourite victim is the head of the latest request."""

        def __init__(self):
            super().__init__()
            self.gone = []

        def rank(self, fingerprint):
            return -super().rank(fingerprint)

        def evicted(self, fingerprint):
            self.gone.append(fingerprint)

    llm = make(num_blocks=7, eviction=(policy := Newest()))
    a, b, c = (prompt(length * B + 1, seed) for seed, length in enumerate((3, 3, 1)))
    found = [llm.generate([ids], greedy(1))[0].cached_tokens for ids in (a, b, c, b)]
    assert found == [0, 0, 0, 2 * B]
    assert len(policy.gone) == llm.stats()["evictions"] == 2


def test_the_heap_of_leaves_does_not_grow_with_hits():
    tree = PrefixTree(LRU())
    entries = [tree.add(bytes([n]), None, n) for n in range(5)]
    for entry in entries * 1000:
        tree.pin(entry)
        tree.unpin(entry)
    assert len(tree.leaves) <= 10
    assert [tree.evict().block for _ in entries] == [0, 1, 2, 3, 4]


def test_a_fingerprint_function_of_the_wrong_shape_is_refused(make):
    llm = make(parts=Parts(fingerprints=lambda tokens, size, parent: [b"short"]))
    with pytest.raises(ValueError, match="32 bytes for each full block"):
        llm.generate([prompt(40)], greedy())
    assert_all_returned(llm)
