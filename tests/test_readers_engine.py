"""An engine in which every part that a reader writes is the reference answer, from its file."""

import inspect
import json
import shutil
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import openai
import pytest
from support import bits, greedy, guessing_with, prompt
from test_prefix_cache import (  # noqa: F401  These run here too, on this file's `make`.
    test_a_pool_full_of_nan,
    test_a_waiter_carries_on_when_the_request_it_waits_for_is_aborted,
    test_generated_tokens_are_cached_too,
    test_one_batch_computes_a_shared_prefix_once,
    test_prompts_at_a_blocks_edge,
    test_the_same_block_after_another_prefix_is_not_shared,
)
from test_scheduler import (  # noqa: F401
    test_abort_in_any_state,
    test_preemption_changes_no_bit_even_when_sampling,
    test_two_long_prompts_do_not_fight_over_a_small_pool,
)
from test_state_machine import (  # noqa: F401
    test_every_block_is_accounted_for_and_every_output_is_the_same,
)
from typer.testing import CliRunner

from kestrel import LLM, SamplingParams
from kestrel.cache.eviction import LRU
from kestrel.cache.store import DiskStore
from kestrel.cli import app
from kestrel.course import my_engine, my_server
from kestrel.course.checking.extract import plain
from kestrel.course.reader.my_kestrel import my_arguments
from kestrel.course.reader.parts import all_parts
from kestrel.course.reader.references import save_references
from kestrel.engine.scheduler import Scheduler
from kestrel.kernels.interface import make_batch
from kestrel.serve import Server

QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in a sentence."}]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    save_references(folder := tmp_path_factory.mktemp("mine"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_KESTREL", str(folder))
        yield folder


@pytest.fixture(scope="module")
def make(folder, tiny):
    """The files are loaded once. Each engine gets a new policy."""
    mine, _ = my_arguments(cache_dir="given to each", draft="ngram")

    def make(model=tiny, **options):
        own = {"cache_dir": None, "eviction": type(mine["eviction"])(), "num_blocks": 64}
        parts = mine["parts"] if options.get("draft") else replace(mine["parts"], proposer=None)
        if "cache_dir" not in options:
            parts = replace(parts, store=DiskStore)  # unused, and not warned of
        return LLM(model, **mine | own | {"parts": parts, "draft": None} | options)

    return make


@pytest.fixture(scope="module")
def alone(make):
    llm, known = make(enable_prefix_caching=False, max_num_batched_tokens=1024), {}

    def run(ids, params):
        if (key := (tuple(ids), params)) not in known:
            known[key] = bits(llm.generate([ids], params)[0])
        return known[key]

    return run


def place(code):
    return code.co_filename, code.co_qualname


@contextmanager
def calls():
    """The place of every Python function that is called, on any thread started meanwhile."""
    seen = set()

    def note(frame, event, argument):
        seen.add(place(frame.f_code))

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


def our_spine():
    """The engine's own functions that have a reader's twin, and the classes that do."""
    solutions = [exercise.solution for _, exercise in all_parts()]
    functions = [Scheduler.schedule]
    for thing in [*solutions, LRU, DiskStore]:
        functions += vars(thing).values() if inspect.isclass(thing) else [thing]
    codes = {plain(f).__code__ for f in functions if inspect.isfunction(f)}
    return {
        place(c) for c in codes if not {"course", "lessons", "cpu"} & set(Path(c.co_filename).parts)
    }


def a_days_work(new_engine, new_server, **options):
    """Batching, sampling, preemption, eviction, a restart, and a streamed chat."""
    sampled = SamplingParams(max_tokens=40, seed=1, ignore_eos=True, logprobs=True)
    ran = set()
    for _ in range(2):
        with calls() as seen, new_engine(num_blocks=8, draft="ngram", **options) as llm:
            guessing_with(llm)
            seen.discard(
                place(make_batch.__code__)
            )  # the kernels' warm-up has made a batch of its own
            llm.generate([prompt(40, seed) for seed in range(3)], sampled)
            llm.generate([[7, 7, 7]], replace(sampled, max_tokens=6, logit_bias={7: 100}))
            with new_server(llm) as server:
                client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
                how = {"model": server.name, "max_tokens": 3, "stream": True}
                assert list(client.chat.completions.create(messages=QUESTION, **how))
                client.close()
            llm.flush()
        ran |= seen
    assert all(llm.stats()[name] for name in ("preemptions", "evictions", "disk_hit_blocks"))
    return ran


def test_none_of_our_spine_runs(talker, tmp_path):
    spine = our_spine()
    ours = a_days_work(LLM, Server, model=talker, device="cpu", cache_dir=tmp_path / "ours")
    theirs = a_days_work(my_engine, my_server, model=talker, cache_dir=tmp_path / "theirs")
    watched = {name for _, name in spine & ours}
    assert watched >= {
        "Llama.forward", "make_batch", "Scheduler.schedule", "Scheduler.admit", "Scheduler.preempt",
        "BlockPool.allocate", "PrefixCache.lookup", "PrefixCache.publish", "PrefixTree.evict",
        "LRU.rank", "DiskStore.load", "DiskStore.save", "Api.answer", "look_up",
        "Speculating.accept",
    }  # fmt: skip
    assert spine & theirs == set()


def test_all_the_references_together_run_the_real_model(tmp_path):
    params = SamplingParams(max_tokens=12, temperature=0, logprobs=True)
    results = []
    for _ in range(2):
        with my_engine(num_blocks=8, cache_dir=tmp_path / "kv") as llm:
            results.append(llm.chat(QUESTION, params))
    cold, restarted = results
    assert cold.text == "The capital of France is Paris."
    assert (cold.cached_tokens, restarted.cached_tokens) == (0, 32)
    assert bits(restarted) == bits(cold)


@pytest.mark.parametrize("family", ["llama3", "qwen3"])
def test_the_references_run_every_family(make, families, family):
    [theirs] = make(families[family]).generate([prompt(40)], greedy())
    [ours] = LLM(families[family], kernels="cpu", num_blocks=8).generate([prompt(40)], greedy())
    assert theirs.token_ids == ours.token_ids
    assert theirs.logprobs == pytest.approx(ours.logprobs, abs=0.05)


def kestrel(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)


def test_progress_at_the_end_of_the_month():
    rows = json.loads(kestrel("progress", "--json").stdout)
    assert {row["state"] for row in rows} == {"yours"}
    assert {row["day"] for row in rows} >= {18, 19, 20, 21, 22, 23, 24, 26, 27, 28, 30}


@pytest.fixture
def some(folder, tmp_path, monkeypatch):
    """A reader who has done only two days."""
    (mine := tmp_path / "some").mkdir()
    for path in (*folder.glob("day20*"), *folder.glob("day24*")):
        shutil.copy(path, mine)
    monkeypatch.setenv("MY_KESTREL", str(mine))
    return mine


@pytest.mark.parametrize("source", ["def fingerprints(*_):\n    return []", "def (", "exit()"])
def test_progress_names_a_failing_part_and_what_to_do(some, source):
    (some / "day24_fingerprints.py").write_text(source)
    states = {row["name"]: row["state"] for row in json.loads(kestrel("progress", "--json").stdout)}
    found = [states[name] for name in ("MyBlockPool", "plan_step", "fingerprints")]
    assert found == ["yours", "ours", "failing"]
    assert "Next: fix fingerprints, in notebooks/day24" in kestrel("progress").stdout


def test_progress_does_not_credit_a_store_that_does_not_run(some):
    for path in Path(__file__).parent.glob("released/550f6ea/my_kestrel/*Store.py"):
        shutil.copy(path, some)
    rows = {row["name"]: row for row in json.loads(kestrel("progress", "--json").stdout)}
    assert (rows["SafeStore"]["state"], rows["BlockStore"]["state"]) == ("yours", "ours")
    assert "built on our BlockStore" in rows["BlockStore"]["note"]


def test_chat_mine_runs_what_there_is(some, talker):
    flags = "chat", "--model", talker, "--device", "cpu", "--max-tokens", 4
    mine = kestrel(*flags, "--mine", typed="Hello\n")
    assert "Your parts: MyBlockPool, fingerprints" in mine.stderr
    assert mine.stdout == kestrel(*flags, typed="Hello\n").stdout
    (some / "day24_fingerprints.py").write_text("def fingerprints(*_):\n    return []")
    broken = kestrel(*flags, "--mine", typed="Hello\n")
    assert "Ours stands in for fingerprints" in broken.stderr and broken.stdout == mine.stdout
