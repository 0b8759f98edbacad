"""A cache that explains itself, accounts for its folder, and stays cleared."""

import json
import shutil
import threading
from dataclasses import replace

import pytest
from support import assert_all_returned, bits, greedy, prompt
from test_disk_tools import VERSION_1, cache, on_the_pinned_model

from kestrel import Parts
from kestrel.base.locks import HAS_SHARED_LOCKS
from kestrel.cache import ledger
from kestrel.cache.store import DiskStore
from kestrel.upkeep.notices import NOTICE

IDS = prompt(65)


def reuse(llm, ids=IDS, salt=None, params=None):
    [result] = llm.generate([ids], params or greedy(1), cache_salt=salt)
    assert result.reuse.ended_at == result.cached_tokens
    llm.flush()
    return result.reuse


def match(*arguments, **keywords):
    found = reuse(*arguments, **keywords)
    return found.ended_at, found.reason


def blocks(folder):
    return len(list(folder.rglob("*.safetensors")))


def test_each_kind_of_miss_has_its_own_reason(make):
    llm = make(num_blocks=12)
    assert [match(llm), match(llm)] == [(0, "first"), (64, "complete")]
    assert match(llm, salt="other") == (0, "first")
    assert match(llm, IDS[:64] + prompt(20, 1)) == (64, "new")
    edited = reuse(llm, [*IDS[:37], 1, *IDS[38:]])
    assert (edited.memory, edited.reason, edited.differs_at) == (32, "differs", 37)
    assert edited.why == "It parts from an earlier prompt at token 37."
    assert match(llm, params=replace(greedy(1), prompt_logprobs=True)) == (0, "scored")
    reuse(llm, prompt(170, 2))
    assert match(llm) == (16, "evicted")
    llm.reset_prefix_cache()
    assert match(llm) == (0, "cleared")
    assert match(make(enable_prefix_caching=False)) == (0, "off")


def test_what_one_tenant_is_told_does_not_depend_on_what_another_sent(make, tmp_path):
    told = []
    for name, theirs in {
        "same": IDS,
        "near": IDS[:20] + prompt(45, 1),
        "far": prompt(65, 2),
    }.items():
        with make(cache_dir=tmp_path / name, block_size=8) as llm:
            reuse(llm, theirs, "them")
        with make(cache_dir=tmp_path / name) as llm:
            reuse(llm, theirs, "them")
            llm.reset_prefix_cache(cache_salt="them")
            reuse(llm, theirs, "them")
            told.append([reuse(llm, ids, "me") for ids in (IDS[:33], IDS, prompt(65, 2))])
    assert told[0] == told[1] == told[2]
    assert [each.reason for each in told[0]] == ["first", "new", "differs"]


def test_the_tiers_are_told_apart(make, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
    with make(cache_dir=tmp_path) as llm:
        reuse(llm, IDS[:17])
        assert reuse(llm).plain().items() >= {"memory": 16, "disk": 48, "shared": 0}.items()


def test_the_ledger_is_bounded_and_a_block_that_it_forgot_is_still_cleared(make, monkeypatch):
    monkeypatch.setattr(ledger, "REMEMBERED", 2 - 64)
    llm = make()
    for seed in range(5):
        reuse(llm, prompt(40, seed), "a")
    assert len(llm.engine.scheduler.cache.ledger.notes) == 2
    llm.reset_prefix_cache(cache_salt="a")
    assert llm.stats()["cached_blocks"] == 0


def test_a_folder_in_which_nothing_can_hit_says_so(make, tmp_path, caplog):
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
    with make(cache_dir=tmp_path, block_size=8) as llm:
        llm.flush()
        assert match(llm) == (0, "other_settings")
    [said] = [record.message for record in caplog.records]
    assert "None of the 4 blocks" in said and "block_size 16)" in said and "block_size 8)" in said
    make(cache_dir=tmp_path, block_size=8).close()
    assert len(caplog.records) == 1


def test_so_does_one_of_format_1_if_its_blocks_have_another_size(make, tmp_path, caplog):
    folder = shutil.copytree(VERSION_1 / "cache", tmp_path / "cache")
    on_the_pinned_model(make, folder)
    assert not caplog.records
    make(cache_dir=folder).close()
    assert "None of the 3 blocks" in caplog.text


def test_a_quota_that_is_a_little_too_small_shows(make, tiny, families, tmp_path):
    with make(cache_dir=tmp_path / "one") as llm:
        reuse(llm, IDS[:17])
    folder, quota = tmp_path / "kv", 42 * llm.stats()["disk_bytes"]
    documents, lost = [prompt(15 * 16 + 1, seed) for seed in range(3)], 0
    for _ in range(2):
        with make(cache_dir=folder, cache_bytes=quota) as llm:
            hits = sum(reuse(llm, ids).disk for ids in documents)
        stats = llm.stats()
        assert (stats["disk_quota_bytes"], stats["disk_quota_tokens"]) == (quota, 42 * 16)
        assert stats["disk_deleted_tokens"] == 16 * stats["disk_deleted_blocks"] > 0
        assert stats["disk_bytes"] == quota // 42 * blocks(folder)
        lost += stats["disk_deleted_blocks"]
    assert hits < 42 * 16
    with make(families["qwen2"], cache_dir=folder, cache_bytes=quota) as other:
        reuse(other)
    found = json.loads(cache("stats", folder, "--json"))
    first, second = found["models"]
    assert (found["quota"], first["model"], first["quota_tokens"]) == (quota, str(tiny), 42 * 16)
    assert first["deleted_blocks"] == lost + other.stats()["disk_deleted_blocks"]
    assert (second["blocks"], second["tokens"], second["deleted_tokens"]) == (4, 64, 0)
    assert f"deleted to make room: {first['deleted_blocks']} blocks" in cache("stats", folder)


@pytest.mark.parametrize(("quota", "kept"), [("12kB", 2), ("20", 0)])
def test_a_prompt_that_is_larger_than_the_quota_shows(make, tmp_path, caplog, quota, kept):
    with make(cache_dir=tmp_path, cache_bytes=quota) as llm:
        reuse(llm), reuse(llm)
    assert (blocks(tmp_path), llm.stats()["disk_declined_tokens"]) == (kept, 16 * (4 - kept))
    assert ("none will be saved" in caplog.text) == (kept == 0)
    models = json.loads(cache("stats", tmp_path, "--json"))["models"]
    assert [model["quota_tokens"] for model in models] == [32] * bool(kept)


def test_clearing_a_name_that_owns_nothing_says_so(make, tiny, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
    assert "No block has that owner" in cache("clear", tmp_path, "--model", "other")
    assert "No block has that owner" not in cache("clear", tmp_path, "--model", str(tiny))


def test_reset_clears_this_model_and_no_other(make, families, tmp_path):
    with make(cache_dir=tmp_path) as llm, make(families["qwen2"], cache_dir=tmp_path) as other:
        reuse(llm, salt="a"), reuse(llm, salt="b"), reuse(other, salt="a")
        llm.reset_prefix_cache(cache_salt="a")
        assert (blocks(tmp_path), llm.stats()["cached_blocks"]) == (8, 4)
        llm.reset_prefix_cache()
        assert (blocks(tmp_path), llm.stats()["cached_blocks"]) == (4, 0)
        assert [match(other, salt="a"), match(llm, salt="b")] == [(64, "complete"), (0, "cleared")]
        assert blocks(tmp_path) == 8
        assert_all_returned(llm)


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ([], [0, 0, 0]),
        (["--cache-salt", "a"], [0, 64, 0]),
        (["--model", "TINY"], [0, 0, 64]),
        (["--model", "TINY", "--cache-salt", "a"], [0, 64, 64]),
        (["--model", "a/typo"], [64, 64, 64]),
    ],
)
def test_the_command_clears_live_engines_too(make, tiny, families, tmp_path, flags, left):
    with make(cache_dir=tmp_path) as llm, make(families["qwen2"], cache_dir=tmp_path) as other:
        asked = [(llm, IDS, "a"), (llm, IDS, "b"), (other, IDS, "a")]
        for each in asked:
            reuse(*each)
        cache("clear", tmp_path, *(f"{tiny}/" if flag == "TINY" else flag for flag in flags))
        for engine, _, salt in asked:
            reuse(engine, IDS[:5], salt)
        assert 16 * blocks(tmp_path) == sum(left)
        assert [reuse(*each).ended_at for each in asked] == left
        assert blocks(tmp_path) == 12
    cache("clear", tmp_path)
    kept = [] if HAS_SHARED_LOCKS else ["kestrel-kv", NOTICE]  # for engines that may be there
    assert [path.name for path in tmp_path.rglob("*")] == kept


def test_a_block_that_was_waiting_to_be_written_stays_cleared(make, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        llm.engine.scheduler.cache.writer.jobs.put((gate := threading.Event()).wait)
        llm.generate([IDS], greedy())
        cache("clear", tmp_path)
        gate.set()
    assert blocks(tmp_path) == 0


def test_so_does_one_that_was_being_written(make, tmp_path, monkeypatch):
    write = DiskStore._write
    monkeypatch.setattr(DiskStore, "_write", lambda *a: (cache("clear", tmp_path), write(*a)))
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
    assert blocks(tmp_path) == 0


def test_requests_under_way_keep_their_bits(make, alone, tmp_path):
    with make(cache_dir=tmp_path, max_num_seqs=2, draft="ngram") as llm:
        requests = [llm.engine.add_request(IDS, greedy(20), cache_salt=s) for s in "aba"]
        for salt in ("a", None, "b"):
            llm.engine.step(), llm.engine.step()
            llm.reset_prefix_cache(cache_salt=salt)
        while llm.engine.has_unfinished_requests():
            llm.engine.step()
        assert [bits(each.result) for each in requests] == [alone(IDS, greedy(20))] * 3
        assert [each.preemptions for each in requests] == [2, 2, 0]
        assert_all_returned(llm)


def test_clearing_a_tenant_deletes_blocks_that_record_no_owner(make, tmp_path):
    folder = shutil.copytree(VERSION_1 / "cache", tmp_path / "cache")
    with make(cache_dir=folder) as llm:
        reuse(llm, salt="b")
    assert "With no owner recorded\n  holds 3 blocks" in cache("stats", folder)
    assert "Of those, 3 recorded no owner" in cache("clear", folder, "--cache-salt", "tenant")
    assert (blocks(folder), on_the_pinned_model(make, folder).cached_tokens) == (4, 0)


def test_a_store_that_knows_no_labels_reads_labelled_files(make, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
    with make(cache_dir=tmp_path, parts=Parts(store=lambda *given: DiskStore(*given))) as llm:
        assert reuse(llm).disk == 64
        with pytest.warns(UserWarning, match="it is not cleared"):
            llm.reset_prefix_cache()


@pytest.mark.parametrize(
    ("size", "quota"), [("20GB", 20 * 10**9), ("1.5 MiB", 3 << 19), ("2g", 2 * 10**9), ("77", 77)]
)
def test_sizes(make, size, quota):
    assert make(cache_bytes=size).options.cache_bytes == quota


@pytest.mark.parametrize("size", ["1,000GB", "GB", "-1GB", "20 gallons", "1.2.3GB", ""])
def test_bad_sizes(make, size):
    with pytest.raises(ValueError, match="cache_bytes is a size such as 20GB"):
        make(cache_bytes=size)
