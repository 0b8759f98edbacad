"""What an engine does when it starts, when one request fails, and when it is let go."""

import gc
import warnings
import weakref

import openai
import pytest
from serving import CHAT, HELLO, site, until
from support import assert_all_returned, bits, greedy, prompt

from kestrel import LLM, Parts, SamplingParams
from kestrel.cache.fingerprint import fingerprints
from kestrel.cache.store import DiskStore
from kestrel.engine.sampler import sample
from kestrel.model.checkpoint import Checkpoint
from kestrel.serve import Server

IDS = prompt(65)
SEEDED = SamplingParams(max_tokens=8, seed=3, logprobs=True, ignore_eos=True)


def test_an_engine_saves_after_its_llm_is_collected(make, tmp_path):
    engine = make(cache_dir=tmp_path).engine
    gc.collect()
    engine.add_request(IDS, greedy(1))
    engine.step()
    writer = engine.scheduler.cache.writer.thread
    del engine
    assert not writer.is_alive()
    assert make(cache_dir=tmp_path).generate([IDS], greedy(1))[0].cached_tokens == 64


def test_a_store_without_a_folder_is_warned_of(make, tmp_path):
    parts = Parts(store=lambda folder, quota: DiskStore(folder, quota))
    with pytest.warns(UserWarning, match="no cache_dir"):
        make(parts=parts)
    with warnings.catch_warnings(action="error"):
        make(parts=parts, cache_dir=tmp_path).close()


def test_the_weights_are_hashed_only_for_a_disk_tier(make, tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(Checkpoint, "digest", lambda self: hashed.append(1) or "digest")
    llm = make()
    assert [llm.generate([IDS], greedy(1))[0].cached_tokens for _ in range(2)] == [0, 64]
    assert hashed == []
    make(cache_dir=tmp_path).close()
    assert hashed == [1]


def picky_sampler(logits, requests):
    choices = sample(logits, requests)  # so every request's dice have been thrown
    if any(r.cache_salt == "bad" and len(r.tokens) > r.prompt_tokens + 2 for r in requests):
        raise ZeroDivisionError
    return choices


class PickyText:
    text = ""

    def add(self, token, last):
        raise ZeroDivisionError


def picky_fingerprints(token_ids, block_size, parent):
    if list(token_ids[:15]) == [7] * 15:
        raise ZeroDivisionError
    return fingerprints(token_ids, block_size, parent)


@pytest.mark.parametrize("cause", ["sampler", "text", "fingerprints"])
def test_a_request_that_fails_takes_no_other_with_it(make, alone, cause):
    llm = make(parts=Parts(sampler=picky_sampler, fingerprints=picky_fingerprints))
    engine, salt = llm.engine, "bad" if cause == "sampler" else None
    first = engine.add_request(IDS, SEEDED)
    bad = engine.add_request([7] * (15 if cause == "fingerprints" else 3), SEEDED, cache_salt=salt)
    last = engine.add_request(IDS[:9], SEEDED)
    bad.reply = PickyText() if cause == "text" else None
    while engine.has_unfinished_requests():
        engine.step()
    assert (bad.finish_reason, type(bad.error)) == ("error", ZeroDivisionError)
    assert len(bad.result.token_ids) == len(bad.logprobs) == (3 if cause == "sampler" else 0)
    assert [bits(first.result), bits(last.result)] == [alone(IDS, SEEDED), alone(IDS[:9], SEEDED)]
    assert_all_returned(llm)


def test_generate_and_stream_raise_what_their_own_request_failed_of(make):
    llm = make(parts=Parts(sampler=picky_sampler))
    with pytest.raises(ZeroDivisionError):
        llm.generate([IDS, IDS[:5]], SEEDED, cache_salt="bad")
    doomed = llm.stream(IDS, SEEDED, cache_salt="bad")
    next(doomed)
    assert len(llm.generate([IDS], SEEDED)[0].token_ids) == 8  # the other fails in these steps
    assert [next(doomed).result for _ in range(2)] == [None, None]
    with pytest.raises(ZeroDivisionError):
        next(doomed)
    assert_all_returned(llm)


def test_one_clients_failure_is_its_own(talker):
    with site(talker) as s:
        s.llm.engine.sampler = picky_sampler
        body = {"messages": HELLO, "max_tokens": 300, "ignore_eos": True}
        good = s.open("POST", CHAT, body)
        until(lambda: s.llm.stats()["running"])
        assert s.raw("POST", CHAT, body | {"cache_salt": "bad"})[0] == 500
        assert good.getresponse().status == 200
        good.close()
        assert s.raw("POST", CHAT, body | {"cache_salt": "bad"})[0] == 500  # and when it is alone
        assert s.raw("GET", "/health")[0] == 200


def test_health_comes_back_with_no_request_from_outside(talker, monkeypatch):
    monkeypatch.setattr("kestrel.serve.loop.RETRY", 0.01)
    with site(talker) as s:
        tries = []
        with monkeypatch.context() as broken:
            broken.setattr(s.llm.engine.runner, "run", lambda work: tries.append(1) or 1 / 0)
            assert s.raw("POST", CHAT, {"messages": HELLO})[0] == 500
            until(lambda: len(tries) > 3)
            assert s.raw("GET", "/health")[0] == 503
        until(lambda: s.raw("GET", "/health")[0] == 200)


@pytest.mark.parametrize("started", [True, False])
def test_closing_frees_the_engine(talker, tmp_path, started):
    llm = LLM(talker, device="cpu", num_blocks=16, cache_dir=tmp_path)
    engine = llm.engine
    watched = [weakref.ref(x) for x in (engine, engine.runner.kv, engine.runner.model)]
    server = Server(llm)
    del engine
    if started:
        with openai.OpenAI(base_url=f"{server.start().url}/v1", api_key="none") as client:
            client.chat.completions.create(model=server.name, messages=HELLO, max_tokens=2)
    gc.disable()  # gigabytes must not wait for the collector
    try:
        server.close()
        llm.close()
        assert [reference() is None for reference in watched] == [True] * 3
    finally:
        gc.enable()


def test_closing_gives_a_gpu_its_memory_back(make, monkeypatch):
    llm, alive = make(), []
    kv = weakref.ref(llm.engine.runner.kv)
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr("torch.cuda.empty_cache", lambda: alive.append(kv() is not None))
    llm.close()
    assert alive == [False]
