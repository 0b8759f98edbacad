"""The server under load, at its limits, and as it starts and stops."""

import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from serving import HELLO, OLD_ENDPOINT, TEXT, site, until
from support import assert_all_returned, greedy, prompt

from benchmarks.load import load_test
from kestrel import LLM
from kestrel.cache.tenants import key_salt
from kestrel.serve import Server

LONG = {"max_tokens": 1000, "extra_body": {"ignore_eos": True}}
pytestmark = OLD_ENDPOINT


def test_64_clients_with_hang_ups_and_bad_requests_lose_nothing(talker):
    with site(talker, {"num_blocks": 48}) as s:
        figures = load_test(s.server, clients=64, each=4)
        assert_all_returned(s.llm)
        assert s.director.largest_batch > 4
    assert figures["good"] == figures["good_and_identical"] > 128
    assert figures["bad"] == figures["bad_and_refused"] > 16
    assert figures["hung_up"] > 16 and figures["leaked_blocks"] == 0
    assert figures["preemptions"] > 0 and figures["evictions"] > 0


def test_a_full_queue_is_a_429_while_the_engine_is_busy(talker):
    with site(talker, max_queue=2) as s, ThreadPoolExecutor(1) as pool:
        s.director.go.clear()
        held = pool.submit(s.chat, n=2)
        until(lambda: s.server.loop.jobs)
        with pytest.raises(openai.RateLimitError) as refusal:
            s.chat()
        assert refusal.value.response.headers["Retry-After"] == "1"
        with pytest.raises(openai.BadRequestError, match="limit is 2"):
            s.chat(n=3)
        assert s.metrics()["http_errors_total 429"] == 1 and s.raw("GET", "/health")[0] == 200
        s.director.go.set()
        assert held.result().choices == s.chat(n=2).choices


def test_a_client_that_leaves_the_queue_never_runs(talker):
    with site(talker, {"max_num_seqs": 1}) as s:
        s.director.pause = 0.02
        with s.complete(**LONG, stream=True):
            with closing(s.open("POST", TEXT, {"prompt": prompt(40), "stream": True})):
                until(lambda: s.metrics()["requests waiting"] == 1)
            until(lambda: s.metrics()["requests waiting"] == 0)
            assert s.metrics()["prompt_tokens_total"] == 1


def test_metrics_count_hits_by_tier_across_a_restart(talker, tmp_path):
    engine = {"cache_dir": tmp_path, "num_blocks": 8}
    with site(talker, engine) as s:
        s.complete(prompt(50), max_tokens=2)
    with site(talker, engine) as s:
        for ids in (prompt(50), prompt(50), prompt(100, seed=1)):
            s.complete(ids, max_tokens=2)
        found = s.metrics()
    expected = {
        "hit_blocks_total disk": 3,
        "hit_blocks_total memory": 3,
        "prompt_tokens_total": 200,
        "cached_tokens_total": 96,
        "evictions_total": 2,
        "preemptions_total": 0,
        "pool_blocks used": 0,
        "pool_blocks cached": 7,
        "pool_blocks free": 1,
        "finished_total length": 3,
        "first_token_seconds_count": 3,
        "token_gap_seconds_count": 3,
        "request_seconds_bucket +Inf": 3,
    }
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize("grace", [0, 60])
def test_stopping_lets_a_reply_finish_or_tells_it_why_not(talker, grace):
    threads = set(threading.enumerate())
    with site(talker, grace_seconds=grace) as s:
        s.director.pause = 0.02
        stream = s.complete(**LONG | {"max_tokens": 20 if grace else 1000}, stream=True)
        s.server.stop()
        if grace:
            assert [chunk.choices[0].finish_reason for chunk in stream] == [None] * 19 + ["length"]
        else:
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
        s.server.close()
        assert_all_returned(s.llm)
        assert len(s.llm.chat(HELLO, greedy(2)).token_ids) == 2
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"api_key": ""}, "API key"),
        ({"port": 70000}, "65535"),
        ({"max_queue": 0}, "max_queue"),
        ({"grace_seconds": float("nan")}, "grace_seconds"),
    ],
)
def test_bad_settings(make, talker, options, cause):
    with pytest.raises(ValueError, match=cause):
        Server(make(talker), **options)


def test_a_port_in_use_and_a_model_with_no_tokenizer(make, talker):
    with Server(make(talker)) as server, pytest.raises(ValueError, match="Try another"):
        Server(server.llm, port=server.port)
    with pytest.raises(ValueError, match="no tokenizer"):
        Server(make())


def test_the_command_flushes_a_slow_disk_on_sigterm(talker, tmp_path):
    script = """import time
from kestrel.cache.store import DiskStore
from kestrel.cli import main
save = DiskStore.save
DiskStore.save = lambda *arguments: time.sleep(0.1) or save(*arguments)
main()"""
    flags = "--model", talker, "--device", "cpu", "--port", "0", "--cache-dir", tmp_path
    command = [sys.executable, "-c", script, "serve", *flags, "--api-key", "key"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving"))
            url = re.search(r"http://127\.0\.0\.1:\d+/v1", line)[0]
            with openai.OpenAI(base_url=url, api_key="key") as client:
                create = client.completions.with_raw_response.create
                reply = create(model=str(talker), prompt=prompt(200), max_tokens=1)
            process.send_signal(signal.SIGTERM)
            status, said = process.wait(60), process.stderr.read().splitlines()
        finally:
            process.kill()
    assert (status, [line[:6] for line in said[:-1]]) == (0, ["Engine", "Server"])
    assert json.loads(reply.text)["id"] in said[-1]
    assert json.loads(reply.text)["usage"]["prompt_tokens"] == 200
    with LLM(talker, device="cpu", cache_dir=tmp_path) as llm:
        assert llm.generate(prompt(200), cache_salt=key_salt("key"))[0].cached_tokens == 192
