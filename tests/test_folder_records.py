"""A folder remembers its quota and its servers, and clearing it costs the same every time."""

import errno
import json
import os
import resource
import shutil
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import valkey
from support import greedy, prompt
from test_disk_tools import VERSION_1, cache, contents
from test_shared import client, needs_a_server, patient, server  # noqa: F401
from test_upkeep import IDS, blocks, reuse

from kestrel import Parts
from kestrel.cache.store import DiskStore
from kestrel.cache.tenants import key_salt, tenant_id
from kestrel.course.labs.replicas import block_server
from kestrel.sharing.connection import Connection
from kestrel.upkeep import notices, records
from kestrel.upkeep.labels import Selection

OWN_STORE = Parts(store=lambda folder, quota: DiskStore(folder, quota))


@pytest.fixture
def small_default(monkeypatch):
    """Room for two blocks."""
    monkeypatch.setattr(records, "DEFAULT_QUOTA", 12_000)


def quota_of(folder):
    return json.loads(cache("stats", folder, "--json"))["quota"]


@pytest.mark.parametrize("parts", [None, OWN_STORE], ids=["ours", "own store"])
def test_only_a_smaller_quota_that_is_given_deletes(make, tmp_path, small_default, parts):
    with make(cache_dir=tmp_path, cache_bytes="1MB", parts=parts) as llm:
        reuse(llm)
    with make(cache_dir=tmp_path, parts=parts) as llm:
        reuse(llm, prompt(65, 1))
    assert (blocks(tmp_path), quota_of(tmp_path)) == (8, 10**6)
    make(cache_dir=tmp_path, cache_bytes="18kB", parts=parts).close()
    assert blocks(tmp_path) == 3
    cache("clear", tmp_path)
    assert (blocks(tmp_path), quota_of(tmp_path)) == (0, 18_000)


def test_a_running_engine_follows_a_new_quota(make, tmp_path, small_default):
    with make(cache_dir=tmp_path) as first:
        reuse(first)
        assert blocks(tmp_path) == 2
        with make(cache_dir=tmp_path, cache_bytes="1MB") as second:
            reuse(second, prompt(65, 1))
        reuse(first, prompt(65, 2))
    assert (blocks(tmp_path), first.stats()["disk_quota_bytes"]) == (10, 10**6)


@pytest.mark.parametrize("parts", [None, OWN_STORE], ids=["ours", "own store"])
def test_a_releases_folder_of_20_gb_is_not_trimmed(make, tmp_path, parts):
    folder = shutil.copytree(VERSION_1 / "cache", tmp_path / "cache")
    with (next(folder.glob("*/v1/*")) / f"{'0' * 64}.safetensors").open("wb") as sparse:
        sparse.truncate(20 * 10**9)
    for seed in range(2):
        with make(cache_dir=folder, parts=parts) as llm:
            reuse(llm, prompt(65, seed))
        assert (blocks(folder), quota_of(folder) // 10**7) == (8 + 4 * seed, 2125)


def test_all_in_the_folder_is_its_owners_alone(make, tmp_path, server):  # noqa: F811
    mask = os.umask(0)
    try:
        with make(cache_dir=tmp_path / "a/kv", cache_bytes="12kB", cache_url=server.url) as llm:
            reuse(llm)
            llm.reset_prefix_cache(cache_salt="a")
            notices.post_empty(tmp_path / "a/kv/kestrel-kv")
        make(cache_dir=tmp_path / "own", parts=OWN_STORE).close()
    finally:
        os.umask(mask)
    assert len(contents(tmp_path)) == 2 + 5
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_keys_blocks_go_from_a_store_that_writes_no_labels(make, tmp_path):
    with make(cache_dir=tmp_path, parts=OWN_STORE) as llm:
        reuse(llm, salt=key_salt("k"))
    assert "Deleted 4 files" in cache("clear", tmp_path, "--api-key", "k")


def test_the_command_clears_the_server_too(make, families, tmp_path, server, client):  # noqa: F811
    with make(families["qwen2"], cache_url=server.url) as stranger:
        reuse(stranger, salt="a")
    with make(cache_dir=tmp_path, cache_url=server.url) as llm:
        reuse(llm, salt="a"), reuse(llm, salt="b")
    assert "No block has" in cache("clear", tmp_path, "--model", "other")
    assert "4 blocks from the shared" in cache("clear", tmp_path, "--cache-salt", "a")
    assert (blocks(tmp_path), client.dbsize()) == (4, 8)
    cache("clear", tmp_path)
    assert (contents(tmp_path), client.dbsize()) == ({}, 4)


@pytest.mark.parametrize("moment", ["waiting", "on its way"])
def test_a_block_does_not_reach_the_server_afterwards(make, tmp_path, server, client, moment):  # noqa: F811
    with make(cache_dir=tmp_path, cache_url=server.url) as llm:
        llm.flush()
        tiers = llm.engine.scheduler.cache
        tiers.writer.jobs.put((gate := threading.Event()).wait)
        llm.generate([IDS], greedy())
        if moment == "waiting":
            cache("clear", tmp_path)
        else:
            ask = tiers.stores[-1].connection.ask_all
            tiers.stores[-1].connection.ask_all = lambda trip: (
                cache("clear", tmp_path) and ask(trip)
            )
        gate.set()
        llm.flush()
        assert client.dbsize() == 0
        assert tiers.stores[-1].saved == (0 if moment == "waiting" else 4)


@needs_a_server
@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "of the release"])
def test_a_server_that_is_not_cleared_fails_the_command(make, tmp_path, monkeypatch, recorded):
    with block_server("--requirepass", "hunter2") as locked:
        url = locked.url.replace("//", "//:hunter2@")
        with make(cache_dir=tmp_path, cache_url=url) as llm:
            reuse(llm)
        assert not any(b"hunter2" in content for content in contents(tmp_path).values())
        if not recorded:
            next(tmp_path.rglob("shared-*")).unlink()
            monkeypatch.setenv("KESTREL_CACHE_URL", locked.url)
        with pytest.raises(ValueError, match=r"at 127\.0\.0\.1:\d+ could not be cleared.*are left"):
            cache("clear", tmp_path)
        with valkey.from_url(url) as looker:
            assert (blocks(tmp_path), looker.dbsize()) == (0, 4)
            monkeypatch.setenv("KESTREL_CACHE_URL", url)
            assert "4 blocks from the shared" in cache("clear", tmp_path)
            assert looker.dbsize() == 0


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("redis://user:secret@127.0.0.1:1/2", "redis://127.0.0.1:1/2"),
        ("rediss://[::1]?password=secret&ssl_password=secret&db=3", "rediss://[::1]?db=3"),
        ("unix://:secret@/no/socket", "unix:///no/socket"),
    ],
)
def test_the_address_that_is_stored_has_no_password(url, public):
    given = Connection(url)
    assert (given.public_url, Connection(public).database) == (public, given.database)


def clearing_of(number):
    return Selection(engine="0" * 16, tenant=tenant_id(str(number)))


def test_a_request_reads_no_old_notices(make, tmp_path, monkeypatch):
    (path := tmp_path / "kestrel-kv" / notices.NOTICE).parent.mkdir()
    line = '\n["%016x", {"model": null, "engine": null, "tenant": null}]'  # as the release wrote it
    path.write_text("".join(line % number for number in range(3000)))
    with make(cache_dir=tmp_path) as llm:
        reuse(llm)
        reads, read = [], Path.read_bytes
        monkeypatch.setattr(Path, "read_bytes", lambda file: reads.append(file) or read(file))
        reuse(llm, prompt(65, 1))
        assert (reuse(llm).memory, reads.count(path)) == (64, 0)
        with path.open("a") as file:
            file.write(line % 3000)
        assert reuse(llm).memory == 0
        llm.reset_prefix_cache(cache_salt="a")
    assert path.stat().st_size < notices.MOST_BYTES


def test_the_notice_is_bounded_and_no_engine_misses_a_clearing(tmp_path):
    (home := tmp_path / "kestrel-kv").mkdir()
    busy, idle, heard, sizes = notices.Notices(home), notices.Notices(home), [], []
    for number in range(1200):
        notices.post(home, clearing_of(number))
        sizes.append((home / notices.NOTICE).stat().st_size)
        if number % 100 == 99:
            heard += (pending := busy.pending()).values()
            busy.obeyed(pending)
    assert heard == [clearing_of(number) for number in range(1200)]
    assert Selection() in idle.pending().values() and max(sizes) <= notices.MOST_BYTES
    busy.leave(), idle.leave()


@contextmanager
def no_file_can_grow():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_clearing_a_disk_that_stays_full(make, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        for _ in range(2):
            reuse(llm, salt="a"), reuse(llm, salt="b")
            with no_file_can_grow():
                assert "Deleted 4 files" in cache("clear", tmp_path, "--cache-salt", "a")
            assert [reuse(llm, salt=salt).ended_at for salt in "ab"] == [0, 64]
            assert reuse(llm, salt="a").memory == 64


def test_clearing_a_full_disk_makes_room_for_the_notice(make, tmp_path, monkeypatch):
    def write_if_room(path, content, write=notices.write_private):
        if blocks(tmp_path) == 8:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(notices, "write_private", write_if_room)
    with make(cache_dir=tmp_path) as llm:
        reuse(llm, salt="a"), reuse(llm, salt="b")
        llm.reset_prefix_cache(cache_salt="a")
        assert (blocks(tmp_path), reuse(llm, salt="b").memory) == (4, 64)
