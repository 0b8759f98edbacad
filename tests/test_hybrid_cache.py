"""What the prefix cache keeps for windows and recurrent state, and what that saves."""

import itertools
import tempfile
from collections import Counter
from random import Random

import pytest
from hybrids import HYBRIDS, assert_slots_add_up, save_hybrid
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support import bits, fickle, greedy, guessing_with, prompt

import kestrel.hybrids
from kestrel import SamplingParams
from kestrel.cache.store import DiskStore
from kestrel.course.labs.replicas import MISSING, block_server, program
from kestrel.engine.intake import PromptTooLong
from kestrel.hybrid.cache import inverse
from kestrel.hybrid.rules import longest_hit, resume_points, snapshot_stride
from kestrel.sharing import connection
from kestrel.upkeep.clearing import clear
from kestrel.upkeep.labels import Selection, read_header

each_family = pytest.mark.parametrize("family", HYBRIDS)
IDS = prompt(100)


@pytest.fixture(scope="module")
def lifelike(hybrids, tmp_path_factory):
    """Gemma 3 12B's pattern and window, and a snapshot that costs more than 256 tokens of KV."""
    gemma = {"num_hidden_layers": 6, "sliding_window_pattern": 6, "sliding_window": 1024}
    small = {"hidden_size": 24, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    changes = {"gemma3": gemma | small, "mistral": {"sliding_window": 1024} | small}
    changes["qwen3_5"] = small
    return hybrids | {
        name: save_hybrid(tmp_path_factory.mktemp(name), name, **each)
        for name, each in changes.items()
    }


def test_the_longest_hit_is_the_longest_that_has_all_it_needs():
    for flags, reach in itertools.product(itertools.product([0, 1], repeat=10), range(4)):
        kv, state = flags[:5], flags[5:]
        usable = [n for n in range(6) if all(kv[:n]) and all(state[max(n - reach, 0) : n])]
        assert longest_hit(kv, state, reach) == max(usable)


def test_where_snapshots_go():
    strides = [snapshot_stride(size, 200_000, 16) for size in (160_000, 500_000, 20_000_000)]
    assert strides == [1, 3, 16]
    assert resume_points(4020, 16, 16, [0, 40]) == {40, 208, 224, 240, 250, 251}
    assert resume_points(32, 16, 16) == {1}


@each_family
@pytest.mark.parametrize("rewritten", [False, True])
def test_a_chat_computes_little_more_than_its_new_tokens(
    make, lifelike, alone_on, family, rewritten
):
    """A template may drop the start of the reply, such as `<think>`, once that turn is past."""
    llm, history, dice, seen = make(lifelike[family], num_blocks=200), [], Random(0), 0
    for turn in range(20):
        history += prompt(dice.randint(5, 60), turn)
        ids = history + [7, 8, 9, 10] * rewritten
        [result] = llm.generate([ids], params := greedy(dice.randint(2, 40)))
        assert seen - 2 * 16 <= result.cached_tokens <= seen
        seen = len(history) if rewritten else len(history) + len(result.token_ids) - 1
        history += result.token_ids
    assert bits(result) == alone_on(lifelike[family])(ids, params)
    assert result.reuse.reason == ("differs" if rewritten else "new")


@each_family
def test_a_second_question_on_a_long_document(make, lifelike, alone_on, tmp_path, family):
    document, options = prompt(4000), {"num_blocks": 600, "cache_dir": tmp_path}
    asked = [document + prompt(length, length) for length in (480, 30, 40)]
    with make(lifelike[family], **options) as llm:
        llm.generate([asked[0]], greedy(70))
        [second] = llm.generate([asked[1]], greedy())
    with make(lifelike[family], **options) as llm:
        [third] = llm.generate([asked[2]], greedy())
        assert llm.stats()["computed_tokens"] == 40 + 5  # the second showed where prompts part
    assert 4000 - 256 <= second.reuse.memory == second.cached_tokens
    assert (second.reuse.reason, second.reuse.differs_at) == ("differs", 4000)
    assert third.reuse.disk == 4000
    assert bits(third) == alone_on(lifelike[family])(asked[2], greedy())


@each_family
def test_a_second_question_straight_after_a_restart(make, lifelike, tmp_path, family):
    for seed in (1, 2):
        with make(lifelike[family], num_blocks=600, cache_dir=tmp_path) as llm:
            [result] = llm.generate([prompt(4000) + prompt(50 * seed, seed)], greedy())
    assert 4000 - 256 <= result.reuse.disk == result.cached_tokens


@pytest.mark.parametrize("num_blocks", [None, 500])
def test_gemma_holds_under_a_third_of_full_attentions_kv(make, lifelike, num_blocks):
    llm, most = make(lifelike["gemma3"], num_blocks=num_blocks), 0
    llm.engine.add_request(prompt(7990), greedy(10))
    while llm.engine.has_unfinished_requests():
        llm.engine.step()
        most = max(most, llm.stats()["kv_bytes"])
    full = 8000 * 2 * llm.engine.runner.model.config.kv_values_per_token
    assert full / 6 < most < full / 3
    written = llm.engine.runner.slots.kind.kv.any(axis=(0, 1, 2, 4, 5)) if num_blocks else [0]
    assert sum(written) <= (1024 + 512) // 16 + 2  # the rest of that pool was never touched


def test_mistrals_context_can_be_longer_than_its_pool(make, hybrids, alone_on):
    options = {"num_blocks": 8, "max_num_batched_tokens": 64}
    llm = make(hybrids["mistral"], **options)
    [result] = llm.generate([prompt(1000)], greedy())
    assert bits(result) == alone_on(hybrids["mistral"])(prompt(1000), greedy())
    assert llm.stats()["total_blocks"] == 8


@each_family
def test_a_pool_that_is_too_small(make, hybrids, alone_on, family):
    llm = make(hybrids[family], num_blocks=3)
    with pytest.raises(PromptTooLong, match="raise num_blocks"):
        llm.generate([prompt(49)], greedy())
    for ids, result in zip(
        three := [IDS[:48], IDS[:5], IDS[5:30]], llm.generate(three, greedy(99)), strict=True
    ):
        assert bits(result) == alone_on(hybrids[family])(ids, greedy(49 - len(ids)))


@each_family
def test_requests_that_arrive_together_compute_their_prefix_once(make, hybrids, family):
    llm, shared = make(hybrids[family], num_blocks=400), prompt(208)
    prompts = [shared + prompt(900, seed) for seed in (1, 2, 2)]
    results = llm.generate(prompts, greedy(2))
    assert [result.cached_tokens for result in results] == [0, 208, 1104]


@each_family
def test_tenants_are_kept_apart_and_cleared_apart(make, hybrids, tmp_path, family):
    def hits():
        return [llm.generate([IDS], greedy(), cache_salt=s)[0].cached_tokens for s in "ab"]

    def stored():
        llm.flush()
        return Counter(read_header(file.path)[0].tenant for file in DiskStore(tmp_path, 0).files())

    with make(hybrids[family], cache_dir=tmp_path) as llm:
        assert [hits(), hits()] == [[0, 0], [96, 96]]
        labels = (read_header(file.path)[0] for file in stored() and DiskStore(tmp_path, 0).files())
        assert sum(label.block_size for label in labels) == 2 * 96  # no token is counted twice
        before = len(llm.engine.scheduler.slots.named)
        llm.reset_prefix_cache(cache_salt="a")
        assert (len(stored()), len(llm.engine.scheduler.slots.named)) == (1, before // 2)
        assert hits() == [0, 96]
        llm.flush()
        clear(DiskStore(tmp_path, 0), Selection())  # as `kestrel cache clear` does
        assert hits() == [0, 0]


@each_family
def test_a_damaged_slot_costs_a_shorter_hit_and_is_saved_again(
    make, hybrids, alone_on, tmp_path, family
):
    hits = []
    for _ in range(3):
        with make(hybrids[family], cache_dir=tmp_path) as llm:
            request = llm.engine.add_request(IDS, greedy())
            while not request.result:
                llm.engine.step()
        assert bits(request.result) == alone_on(hybrids[family])(IDS, greedy())
        if not hits:
            name = request.fingerprints[5]
            path = DiskStore(tmp_path, 0).path(name if family == "mistral" else inverse(name))
            path.write_bytes(path.read_bytes()[:-9])
        hits.append((request.cached_tokens, llm.stats()["disk_errors"]))
    assert hits == [(0, 0), (80, 1), (96, 0)]


@pytest.mark.skipif(not program(), reason=MISSING)
@each_family
def test_slots_go_through_the_shared_tier(make, hybrids, alone_on, tmp_path, monkeypatch, family):
    def sources(**options):
        with make(hybrids[family], **options) as llm:
            [result] = llm.generate([IDS], greedy())
        assert bits(result) == alone_on(hybrids[family])(IDS, greedy())
        return result.reuse.disk, result.reuse.shared

    monkeypatch.setattr(connection, "DEADLINE", 30)
    with block_server() as server:
        assert sources(cache_url=server.url) == (0, 0)
        assert sources(cache_url=server.url, cache_dir=tmp_path) == (0, 96)
        assert sources(cache_dir=tmp_path) == (96, 0)  # the folder got its own copies
        make(hybrids[family], cache_url=server.url).reset_prefix_cache()
        assert sources(cache_url=server.url) == (0, 0)


PIECES = [prompt(length, seed) for seed, length in enumerate((4, 8, 3, 1))]  # so prefixes recur


@each_family
def test_every_block_and_slot_is_accounted_for(make, hybrids, alone_on, monkeypatch, family):
    """Any order of adding, stepping, aborting, clearing and restarting, in two small pools."""
    seen, alone = Counter(), alone_on(hybrids[family])

    class Machine(RuleBasedStateMachine):
        llm = None

        @initialize(
            blocks=st.integers(9, 12),
            snapshots=st.sampled_from([5, 9, 14]),
            budget=st.sampled_from([3, 8, 64]),
            disk=st.booleans(),
            guessing=st.booleans(),
        )
        def start(self, blocks, snapshots, budget, disk, guessing):
            monkeypatch.setattr(kestrel.hybrids, "FEWEST_SNAPSHOTS", snapshots)
            self.folder, self.live = tempfile.TemporaryDirectory(), []
            self.options = {"block_size": 4, "num_blocks": blocks, "max_num_batched_tokens": budget}
            if disk:
                self.options |= {"cache_dir": self.folder.name, "cache_bytes": 300_000}
            self.options["draft"], self.dice = "ngram" if guessing else None, Random(0)
            self.open()

        def open(self):
            self.llm = make(hybrids[family], max_model_len=40, max_num_seqs=8, **self.options)
            if self.options["draft"]:
                guessing_with(self.llm, fickle(alone, self.dice))
            self.add([[PIECES[1], piece] for piece in PIECES[:3]], 12, 0, None, False)
            self.step(10)

        @rule(
            prompts=st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=3), max_size=3),
            wanted=st.sampled_from([1, 6, 12]),
            temperature=st.sampled_from([0, 1]),
            salt=st.sampled_from([None, "tenant"]),
            scored=st.booleans(),
        )
        def add(self, prompts, wanted, temperature, salt, scored):
            settings = {"temperature": temperature, "seed": 7, "prompt_logprobs": scored}
            params = SamplingParams(max_tokens=wanted, logprobs=True, **settings)
            for pieces in prompts:
                ids = [token for piece in pieces for token in piece]
                self.live.append(self.llm.engine.add_request(ids, params, cache_salt=salt))

        @rule(steps=st.integers(1, 12))
        def step(self, steps):
            for _ in range(steps):
                before, busy = self.llm.stats(), self.llm.engine.has_unfinished_requests()
                self.llm.engine.step()
                assert (self.llm.stats()["computed_tokens"] > before["computed_tokens"]) == busy
                self.check()

        @rule(index=st.integers(0, 9))
        def abort(self, index):
            if self.live:
                self.llm.engine.abort(self.live[index % len(self.live)])
            self.check()

        @rule()
        def clear(self):
            self.llm.reset_prefix_cache(cache_salt="tenant")
            self.check()

        @rule()
        def restart(self):
            self.llm.close()
            seen.update(self.llm.stats())
            self.open()

        def check(self):
            assert_slots_add_up(self.llm)
            for request in [request for request in self.live if request.result]:
                self.live.remove(request)
                tokens, logprobs = alone(request.tokens[: request.prompt_tokens], request.params)
                end = len(request.logprobs) if request.finish_reason == "abort" else None
                assert bits(request.result) == (tokens[:end], logprobs[:end])
                seen[request.finish_reason] += 1

        def teardown(self):
            if self.llm:
                while self.llm.engine.has_unfinished_requests():
                    self.step(1)
                slots = self.llm.engine.scheduler.slots
                assert (slots.available, self.llm.stats()["used_blocks"]) == (
                    slots.pool.num_blocks,
                    0,
                )
                self.llm.close()
                seen.update(self.llm.stats())
                self.folder.cleanup()

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=20))
    seen["rejected_tokens"] = seen["proposed_tokens"] - seen["accepted_tokens"]
    hard = "preemptions", "evictions", "memory_hit_blocks", "disk_hit_blocks", "abort", "length"
    hard += "accepted_tokens", "rejected_tokens"
    assert min(seen[name] for name in hard) >= 3, f"the machine never got to the hard cases: {seen}"
