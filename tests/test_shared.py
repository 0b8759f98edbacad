"""The shared tier, on a real server: it may cost a miss, and never a wrong bit or a stall."""

import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import valkey
from serving import until
from support import assert_all_returned, bits, greedy, prompt

from kestrel import LLM
from kestrel.course.labs.replicas import MISSING, block_server, free_port, program
from kestrel.sharing import connection, store

IDS = prompt(65)
needs_a_server = pytest.mark.skipif(not program(), reason=MISSING)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that a busy machine is not taken for a slow server. Tests of the deadline lower it."""
    monkeypatch.setattr(connection, "DEADLINE", 30)


@pytest.fixture
def server():
    if not program():
        pytest.skip(MISSING)
    with block_server() as running:
        yield running


@pytest.fixture
def client(server):
    with valkey.from_url(server.url) as made:
        yield made


@pytest.fixture
def ask(alone):
    """Check the bits, and return the tokens that came from memory, the disk and the server."""

    def run(llm, ids=IDS, salt=None):
        [result] = llm.generate([ids], greedy(), cache_salt=salt)
        assert bits(result) == alone(ids, greedy())
        assert result.reuse.ended_at == result.cached_tokens
        llm.flush()
        return result.reuse.memory, result.reuse.disk, result.reuse.shared

    return run


@pytest.fixture
def fresh(make, ask):
    def run(url, ids=IDS, salt=None, **options):
        with make(cache_url=url, **options) as llm:
            return ask(llm, ids, salt)

    return run


def calls(client, command):
    return client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def test_one_replica_goes_on_from_another(make, ask, server):
    with make(cache_url=server.url) as a, make(cache_url=server.url) as b:
        assert [ask(a), ask(b), ask(b)] == [(0, 0, 0), (0, 0, 64), (64, 0, 0)]
        assert ask(a, longer := IDS + prompt(40, 1)) == (64, 0, 0)
        assert ask(b, longer) == (64, 0, 32)
        assert_all_returned(b)
    names = "shared_saved_blocks", "shared_hit_blocks", "disk_hit_blocks", "disk_saved_blocks"
    assert [[llm.stats()[n] for n in names] for llm in (a, b)] == [[6, 0, 0, 0], [0, 6, 0, 0]]


def test_blocks_go_out_with_no_flush(make, server, client):
    with make(cache_url=server.url) as llm:
        llm.engine.add_request(IDS, greedy())
        llm.engine.step()
        until(lambda: client.dbsize() == 4)


def test_the_disk_comes_first_and_each_tier_fills_the_other(fresh, server, client, tmp_path):
    assert fresh(None, IDS[:33], cache_dir=tmp_path) == (0, 0, 0)
    assert fresh(server.url, IDS[:33], cache_dir=tmp_path) == (0, 32, 0)
    assert fresh(server.url) == (0, 0, 32)
    assert fresh(server.url, cache_dir=tmp_path) == (0, 32, 32)
    assert fresh(None, cache_dir=tmp_path) == (0, 64, 0)
    assert calls(client, "set") == client.dbsize() == 4


@pytest.mark.parametrize(("trip_bytes", "trips"), [(store.TRIP_BYTES, 1), (25 * 5120, 3)])
def test_a_prefix_takes_few_round_trips(fresh, server, client, monkeypatch, trip_bytes, trips):
    monkeypatch.setattr(store, "TRIP_BYTES", trip_bytes)
    fresh(server.url, ids := prompt(961))
    client.config_resetstat()
    assert fresh(server.url, ids) == (0, 0, 960)
    assert (calls(client, "mget"), calls(client, "get"), calls(client, "set")) == (trips, 0, 0)


def test_tenants_models_and_numerics_stay_apart(make, fresh, families, server):
    fresh(server.url, salt="a")
    assert [fresh(server.url, salt=s)[2] for s in ("b", None, "a")] == [0, 0, 64]
    for other in ({"model": families["qwen2"]}, {"quantization": "int8"}, {"block_size": 8}):
        with make(cache_url=server.url, **other) as llm:
            assert llm.generate([IDS], greedy(), cache_salt="a")[0].cached_tokens == 0


def test_it_touches_only_its_own_keys(make, fresh, ask, families, server, client):
    client.mset(theirs := {b"session:1": b"x", b"kestrel:notes": b"y"})
    with make(families["qwen2"], cache_url=server.url) as other:
        other.generate([IDS], greedy())
    with make(cache_url=server.url) as llm:
        ask(llm, salt="secret salt"), ask(llm, salt="b")
        ours = set(client.keys()) - theirs.keys()
        assert len(ours) == 12 and all(client.ttl(key) > 80_000 for key in ours)
        assert all(key.startswith(b"kestrel:v1:") and b"secret" not in key for key in ours)
        llm.reset_prefix_cache(cache_salt="b")
        assert client.dbsize() == 2 + 8
        assert ask(llm, salt="secret salt") == (64, 0, 0)
        llm.reset_prefix_cache()
        assert client.dbsize() == 2 + 4
    assert client.mget(theirs) == list(theirs.values()) and client.ttl("session:1") == -1


DAMAGE = {
    "garbage": lambda client, key, other: client.set(key, b"garbage"),
    "empty": lambda client, key, other: client.set(key, b""),
    "a flipped bit": lambda client, key, other: client.setbit(
        key, 9999, 1 - client.getbit(key, 9999)
    ),
    "another block": lambda client, key, other: client.set(key, client.get(other)),
    "another type": lambda client, key, other: (client.delete(key), client.rpush(key, "x")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_block_misses_and_is_replaced(fresh, server, client, caplog, damage):
    fresh(server.url, IDS[:33])
    head = set(client.keys())
    fresh(server.url, IDS[:49])
    [third] = set(client.keys()) - head
    DAMAGE[damage](client, third, head.pop())
    assert [fresh(server.url), fresh(server.url)] == [(0, 0, 32), (0, 0, 64)]
    assert len(caplog.records) == (damage != "another type")


@needs_a_server
def test_a_server_that_is_down_then_up_then_flushed_then_restarted(make, ask, fresh, caplog):
    url = f"redis://127.0.0.1:{(port := free_port())}"
    with make(cache_url=url) as llm:
        assert [ask(llm), ask(llm, prompt(40, 1))] == [(0, 0, 0)] * 2
        link = llm.engine.scheduler.cache.stores[-1].connection
        assert llm.stats()["shared_errors"] == 1
        for _ in range(2):
            with block_server(port=port), valkey.from_url(url) as client:
                link._rest_until -= connection.REST
                for _ in range(2):
                    assert [ask(llm), fresh(url)] == [(64, 0, 0), (0, 0, 64)]
                    client.flushall()
    assert [" is out of reach" in record.message for record in caplog.records] == [True]


def test_a_full_server_still_gives_what_it_has(fresh, make, ask, server, client, caplog):
    fresh(server.url)
    client.config_set("maxmemory", 1)
    with make(cache_url=server.url) as llm:
        assert [ask(llm, prompt(40, 1)), ask(llm, prompt(40, 2))] == [(0, 0, 0)] * 2
        assert ask(llm) == (0, 0, 64)
        client.config_set("maxmemory", 0)
        ask(llm, prompt(40, 1))
    assert fresh(server.url, prompt(40, 1)) == (0, 0, 32)
    [said] = caplog.messages
    assert "is out of memory" in said and "when used memory > 'maxmemory'" in said
    assert (llm.stats()["shared_saved_blocks"], "SET" in said) == (2, False)


def test_each_kind_of_refusal_gives_its_own_cause(make, ask, server, client, caplog):
    with make(cache_url=server.url) as llm:
        client.config_set("min-replicas-to-write", 1)
        ask(llm)
        client.config_set("min-replicas-to-write", 0, "maxmemory", 1)
        ask(llm, prompt(40, 1))
    first, second = caplog.messages
    assert "refused a command: 'NOREPLICAS" in first and "is out of memory" in second


def test_a_server_that_hangs_holds_up_only_the_request_that_asked(make, alone, fresh, server):
    fresh(server.url)
    with make(cache_url=server.url) as llm:
        server.process.send_signal(signal.SIGSTOP)
        waiter = llm.engine.add_request(IDS, greedy())
        assert bits(llm.generate([prompt(9)], greedy(40))[0]) == alone(prompt(9), greedy(40))
        assert waiter.computed == 0
        server.process.send_signal(signal.SIGCONT)
        while not waiter.result:
            llm.engine.step()
    assert (waiter.reuse.shared, bits(waiter.result)) == (64, alone(IDS, greedy()))


@contextmanager
def impostor(opening, drip):
    """It answers anything with these bytes, and then with a few more for ever."""

    def talk(peer):
        with suppress(OSError), peer:
            peer.recv(1 << 16)
            peer.sendall(opening)
            while not over.wait(0.02):
                peer.sendall(drip)

    def listen():
        with suppress(OSError):
            while True:
                threading.Thread(target=talk, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        over = threading.Event()
        try:
            yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            over.set()
            listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("opening", "drip"),
    [(b"", b""), (b"$999999\r\n", b"x"), (b"HTTP/1.1 400 Bad Request\r\n", b"")],
    ids=["silent", "a byte at a time", "another protocol"],
)
def test_the_deadline(make, ask, monkeypatch, caplog, opening, drip):
    monkeypatch.setattr(connection, "DEADLINE", 0.2)
    monkeypatch.setattr(connection, "REST", 600)
    with impostor(opening, drip) as url, make(cache_url=url) as llm:
        start = time.monotonic()
        assert [ask(llm, prompt(40, seed)) for seed in range(3)] == [(0, 0, 0)] * 3
        assert time.monotonic() - start < 20
    assert (llm.stats()["shared_errors"], len(caplog.records)) == (1, 1)


@needs_a_server
@pytest.mark.parametrize("settings", [(), ("--rename-command", "AUTH", "")], ids=["auth", "none"])
def test_passwords_work_and_reach_no_log(fresh, make, caplog, settings):
    with block_server("--requirepass", "pa/ss@word", *settings) as server:
        right, wrong = (server.url.replace("//", f"//:{p}@") for p in ("pa%2Fss%40word", "hunter2"))
        assert [fresh(right)[2], fresh(right)[2], fresh(wrong)[2]] == [0, 0 if settings else 64, 0]
        with (
            make(cache_url=wrong) as llm,
            pytest.raises(OSError, match="not be cleared") as failure,
        ):
            llm.reset_prefix_cache()
    said = f"{caplog.text} {failure.value} {llm.options}"
    assert "The shared cache at 127.0.0.1" in caplog.text
    assert "hunter2" not in said and "pa/ss" not in said and "pa%2F" not in said


@needs_a_server
@pytest.mark.skipif(not shutil.which("openssl"), reason="There is no openssl, to make a key.")
def test_tls_checks_the_certificate_and_its_name(fresh, tmp_path, caplog):
    key, cert, port = tmp_path / "key", tmp_path / "cert", free_port()
    new = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=DNS:localhost"
    )
    subprocess.run([*new.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    tls = "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key
    with block_server(*tls, "--tls-auth-clients", "no"):
        url = f"rediss://localhost:{port}?ssl_ca_certs={cert}"
        assert [fresh(url)[2], fresh(url)[2], len(caplog.records)] == [0, 64, 0]
        assert (
            fresh(url.partition("?")[0])[2] == fresh(url.replace("localhost", "127.0.0.1"))[2] == 0
        )
    assert caplog.text.count("certificate verify failed") == 2


@pytest.mark.parametrize(
    "url",
    [
        *("", "127.0.0.1:1", "http://:secret@127.0.0.1", "redis://", 6379),
        *(
            "redis://:se/cret@127.0.0.1",
            "redis://user:1#secret@127.0.0.1",
            "redis://127.0.0.1?secret=1",
        ),
    ],
)
def test_a_bad_address_is_refused_at_once_and_not_repeated(url):
    with pytest.raises(ValueError, match="cache_url looks like") as refusal:
        LLM("no such model", cache_url=url)
    assert "cret" not in str(refusal.value) and refusal.value.__cause__ is None
