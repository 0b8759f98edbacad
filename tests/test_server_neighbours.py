"""What one client does costs the others little."""

import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import pydantic
import pytest
from serving import CHAT, HELLO, OLD_ENDPOINT, site, until
from support import assert_all_returned, prompt

from kestrel import SamplingParams
from kestrel.model.tokenizer import Tokenizer
from kestrel.serve.errors import ApiError
from kestrel.serve.job import MOST_UNREAD
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest
from kestrel.serve.records import PromptLog
from kestrel.serve.replies import TextReply
from kestrel.serve.workers import HEAVY_AT_ONCE, LongResponse

pytestmark = OLD_ENDPOINT
ENDLESS = {"ignore_eos": True, "max_tokens": 900, "temperature": 0}


@pytest.mark.parametrize("num_blocks", [1024, 70], ids=["no seat", "no block"])
def test_a_neighbour_of_64_choices_is_served_at_once_and_all_keep_their_bits(talker, num_blocks):
    how = {"max_tokens": 14, "temperature": 1, "seed": 0, "extra_body": {"ignore_eos": True}}
    with site(talker, {"num_blocks": num_blocks}) as s, ThreadPoolExecutor(2) as pool:
        s.director.go.clear()
        many = pool.submit(s.complete, prompt(5), n=64, **how)
        until(lambda: s.llm.engine.scheduler.running)
        one = pool.submit(s.complete, prompt(200), max_tokens=2)
        until(lambda: not s.server.loop.inbox.empty())
        s.director.go.set()
        one.result(), many.result()
        assert [step for step, sizes in enumerate(s.director.prompts) if 200 in sizes] == [1, 2]
        each = [SamplingParams(max_tokens=14, seed=seed, ignore_eos=True) for seed in range(64)]
        expected = [result.text for result in s.llm.generate([prompt(5)] * 64, each)]
        assert [choice.text for choice in many.result().choices] == expected
        assert_all_returned(s.llm)


def test_two_large_jobs_get_half_each_and_do_not_keep_swapping(talker):
    how = {"max_tokens": 20, "n": 8, "extra_body": {"ignore_eos": True}}
    with site(talker, {"max_num_seqs": 8}) as s, ThreadPoolExecutor(2) as pool:
        s.director.go.clear()
        jobs = [pool.submit(s.complete, prompt(5), **how)]
        until(lambda: s.llm.engine.scheduler.running)
        jobs.append(pool.submit(s.complete, prompt(6), **how))
        until(lambda: not s.server.loop.inbox.empty())
        s.director.go.set()
        assert [len(job.result().choices) for job in jobs] == [8, 8]
        assert sorted(s.director.prompts[1]) == [5] * 4 + [6] * 4
        assert s.llm.stats()["preemptions"] == 4


@contextmanager
def unread(s, body, cut=None):
    """Send a request, or its first bytes, and read nothing."""
    data = json.dumps(body).encode()
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(30)
        client.connect(("127.0.0.1", s.server.port))
        client.sendall(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data[:cut])
        yield client


STREAM = {"messages": HELLO, "stream": True, "n": 2, "logprobs": True} | ENDLESS


def finish_unread(s):
    until(lambda: s.server.loop.jobs)
    [job] = s.server.loop.jobs
    until(lambda: not s.server.loop.jobs)
    return job


def test_an_unread_stream_is_bounded_and_counted_and_loses_nothing(talker):
    with site(talker, max_queue=2) as s, unread(s, STREAM) as client:
        assert MOST_UNREAD <= finish_unread(s).mailbox.qsize() < MOST_UNREAD + 8
        with pytest.raises(openai.RateLimitError):
            s.chat()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        texts = ["", ""]
        with client.makefile() as lines:
            for line in iter(lines.readline, "data: [DONE]\n"):
                if line.startswith("data: "):
                    [choice] = json.loads(line[6:])["choices"]
                    texts[choice["index"]] += choice["delta"]["content"]
        assert texts == [s.llm.chat(HELLO, SamplingParams(**ENDLESS)).text] * 2
        assert s.chat().choices


def quiet(caplog):
    return [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_an_unread_stream_is_timed_out(talker, caplog):
    with site(talker, max_queue=2, client_timeout=0.5) as s, unread(s, STREAM):
        until(lambda: s.server.loop.jobs)
        [job] = s.server.loop.jobs
        until(lambda: job.cancelled and job.over)
        assert s.chat().choices and quiet(caplog)


def test_a_body_that_never_ends_is_timed_out(talker):
    with site(talker, client_timeout=0.2) as s, unread(s, STREAM, cut=9) as client:
        assert client.recv(12) == b"HTTP/1.1 408"


def test_stopping_with_unread_streams_is_quiet(talker, caplog):
    with site(talker, grace_seconds=0) as s, unread(s, STREAM), unread(s, STREAM, cut=9):
        finish_unread(s)
        s.server.close()
    assert quiet(caplog)


MANY = 100_000


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "assistant", "tool_calls": [1] * MANY}]},
        {"messages": [1] * MANY},
        {"messages": HELLO, "tools": [1] * MANY},
        {"messages": HELLO, "logit_bias": {f"k{n}": 1 for n in range(MANY)}},
        {"messages": HELLO, "tool_choice": {"allowed_tools": {"tools": [1] * MANY}}},
    ],
    ids=range(5),
)
def test_many_bad_items_make_one_error(fields):
    with pytest.raises(pydantic.ValidationError) as refusal:
        ChatCompletionRequest.model_validate(fields)
    assert refusal.value.error_count() == 1


def test_an_unknown_field_is_compared_with_the_known_ones_only_once(monkeypatch):
    asked = []
    monkeypatch.setattr("difflib.get_close_matches", lambda name, *_: asked.append(name))
    ChatCompletionRequest.read(json.dumps({"messages": [HELLO[0] | {"x": 1}] * 999}).encode())
    assert asked == ["x"]
    made_up = HELLO[0] | {f"k{n}": 1 for n in range(MANY)}
    with pytest.raises(ApiError, match="256 different"):
        ChatCompletionRequest.read(json.dumps({"messages": [made_up]}).encode())


def test_slow_schemas_do_not_hold_up_a_chat_and_are_dropped_when_their_clients_leave(talker):
    with site(talker) as s:
        admit, go, begun = s.server.loop.admission.job, threading.Event(), []

        def slowly(body):
            if body.response_format:
                begun.append(body), go.wait(30)
            return admit(body)

        s.server.loop.admission.job = slowly
        body = {"messages": HELLO, "response_format": {"type": "json_object"}}
        clients = [s.open("POST", CHAT, body) for _ in range(40)]
        until(lambda: len(begun) == HEAVY_AT_ONCE)
        for client in clients:
            client.close()
        assert s.chat().choices
        go.set()
        assert s.chat(response_format={"type": "json_object"}).choices
        assert len(begun) == HEAVY_AT_ONCE + 1


def test_no_work_that_grows_runs_on_the_http_thread(talker, tmp_path, monkeypatch):
    threads = {}

    def watch(owner, name):
        def watched(*given, original=getattr(owner, name), **named):  # noqa: B008
            threads.setdefault(name, set()).add(threading.current_thread().name)
            return original(*given, **named)

        monkeypatch.setattr(owner, name, watched)

    growing = {Tokenizer: "encode pieces spell", LongResponse: "render", TextReply: "whole"}
    for owner, names in (growing | {PromptLog: "add", CompletionRequest: "prompts"}).items():
        for name in names.split():
            watch(owner, name)
    with site(talker, request_log=tmp_path / "log") as s:
        threads.clear()
        assert s.raw("POST", "/tokenize", {"prompt": "a", "return_token_strs": True})[0] == 200
        assert s.raw("POST", "/detokenize", {"tokens": [5]})[0] == 200
        assert s.complete(logprobs=1).choices
    assert len(threads) == 7
    assert [name for name, ran_on in threads.items() if "kestrel-http" in ran_on] == []


def test_deep_arguments_stay_text_and_a_dead_end_is_the_callers_fault(talker, caplog):
    call = {"function": {"name": "f", "arguments": "[" * 600 + "]" * 600}}
    with site(talker, {"max_model_len": 1024}) as s:
        message = {"role": "assistant", "tool_calls": [call]}
        assert s.raw("POST", "/tokenize", {"messages": [message]})[0] == 200
        with pytest.raises(openai.BadRequestError, match="leads back to itself"):
            s.chat(response_format={"type": "json_object", "schema": {"$ref": "#"}})
        s.director.script = [5000] * 6  # as if the grammar had nowhere to go
        with pytest.raises(openai.BadRequestError, match="cannot be enforced"):
            s.chat(response_format={"type": "json_object"})
        assert s.raw("GET", "/health")[0] == 200 and quiet(caplog)
