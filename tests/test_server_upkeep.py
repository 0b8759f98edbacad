"""The routes beside OpenAI's, and what the server records."""

import json
import logging
import resource
import stat

import pytest
from serving import CHAT, HELLO, JSON, OLD_ENDPOINT, TEXT, site, until
from support import prompt
from typer.testing import CliRunner

from kestrel import SamplingParams
from kestrel.cli import app
from kestrel.engine.request import Request
from kestrel.serve.records import PromptLog, Visit

pytestmark = OLD_ENDPOINT


@pytest.fixture(scope="module")
def s(talker):
    with site(talker, {"max_model_len": 128}, api_key="key") as made:
        yield made


def post(s, path, body=None, headers=JSON):
    status, text = s.raw("POST", path, body, headers)
    return status, json.loads(text)


def test_tokenize_and_back(s):
    text = "A kestrel 🦅 hovers.<|im_end|>" * 40
    _, found = post(s, "/tokenize", {"prompt": text, "return_token_strs": True})
    assert found["tokens"] == s.llm.tokenizer.encode(text)
    assert found["count"] == len(found["token_strs"]) > found["max_model_len"] == 128
    assert post(s, "/detokenize", {"tokens": found["tokens"]}) == (200, {"prompt": text})
    _, chat = post(s, "/tokenize", {"model": "talker", "messages": HELLO})
    assert chat["count"] == s.chat().usage.prompt_tokens
    assert post(s, f"{CHAT}/render", {"messages": HELLO})[1]["token_ids"] == chat["tokens"]
    rendered = post(s, f"{TEXT}/render", {"prompt": [[5], [6, 7]]})[1]
    assert [each["token_ids"] for each in rendered] == [[5], [6, 7]]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/tokenize", {}, 400),
        ("/tokenize", {"prompt": "a", "messages": HELLO}, 400),
        ("/tokenize", {"messages": HELLO, "add_special_tokens": True}, 400),
        ("/tokenize", {"prompt": "a", "add_special_tokens": False}, 200),
        ("/tokenize", {"prompt": "a", "model": "other"}, 404),
        ("/detokenize", {"tokens": [49152]}, 400),
        ("/detokenize", {"tokens": [-1]}, 400),
        ("/reset_prefix_cache", {"cache_slat": "a"}, 400),
        ("/reset_prefix_cache", {"cache_salt": ""}, 400),
        ("/reset_prefix_cache?cache_salt=a", None, 400),
    ],
)
def test_bad_requests(s, path, body, status):
    assert post(s, path, body)[0] == status


def test_clearing_by_route(s):
    def told(salt):
        extra = {"cache_salt": salt, "explain_cache": True}
        reply = s.complete(prompt(40), max_tokens=1, extra_body=extra)
        [reuse] = reply.usage.prompt_tokens_details.reuse
        return reuse["memory"], reuse["reason"]

    assert [told("a"), told("b")] == [(0, "first")] * 2
    assert post(s, "/reset_prefix_cache", None, {"Origin": "http://a.example"})[0] == 403
    assert post(s, "/reset_prefix_cache", None, {"Authorization": "Bearer wrong"})[0] == 401
    assert post(s, "/reset_prefix_cache", {"cache_salt": "a"}) == (200, {"success": True})
    assert [told("a"), told("b")] == [(0, "cleared"), (32, "complete")]
    assert post(s, "/reset_prefix_cache", None, {})[0] == 200
    assert s.metrics()["pool_blocks cached"] == 0


def test_each_request_has_a_line_with_its_id_and_none_of_its_text(talker, caplog):
    caplog.set_level(logging.INFO, "kestrel.requests")
    secret = [{"role": "user", "content": "swordfish"}]
    with site(talker) as s:
        whole = s.chat(secret, extra_body={"cache_salt": "pepper"})
        chunks = list(s.chat(secret, stream=True, n=2))
        s.raw("POST", CHAT, {"messages": secret, "temperature": "swordfish"})
        s.raw("GET", "/health"), s.raw("GET", "/a%0Ab?swordfish")
        until(lambda: len(caplog.records) == 4)
    lines = {line.split()[0]: line for line in caplog.messages}
    assert whole._request_id == whole.id
    assert f"POST {CHAT} 200 " in lines[whole.id]
    counts = f"prompt={whole.usage.prompt_tokens} memory=0 disk=0 shared=0"
    assert f"{counts} reply=6 match=first finish=length first_token=" in lines[whole.id]
    assert f"{counts} reply=12 " in lines[chunks[-1].id]
    assert f"POST {CHAT} 400 " in caplog.text and r"GET /a\nb 404 " in caplog.text
    assert "swordfish" not in caplog.text and "pepper" not in caplog.text


def test_the_request_log_is_read_by_prompts_and_by_replay(talker, tmp_path):
    log, ids = tmp_path / "requests.jsonl", prompt(70)
    log.touch(0o644)
    with site(talker, request_log=log) as s:
        asks = [
            (ids, "pepper"),
            (ids, "pepper"),
            (ids, "salt"),
            ([*ids[:32], *prompt(38, 1)], "salt"),
        ]
        replies = [s.complete(p, max_tokens=1, n=2, extra_body={"cache_salt": x}) for p, x in asks]
    cached = sum(reply.usage.prompt_tokens_details.cached_tokens for reply in replies)

    def kestrel(*words):
        ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
        return json.loads(ran.stdout)

    found = kestrel("prompts", log, "--model", talker)
    assert (found["reused"], found["salted"], found["new"]) == (cached, 70, 70 + 38)
    replayed = kestrel("replay", log, "--policy", "lru", "--blocks", 100)
    assert (16 * replayed["hits"], replayed["references"]) == (cached, 16) == (96, 16)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600 and "pepper" not in log.read_text()
    with pytest.raises(ValueError, match="Cannot write"), site(talker, request_log=tmp_path):
        pass


def test_a_full_disk_leaves_no_half_line_in_the_request_log(tmp_path, caplog):
    log, limits = PromptLog(tmp_path / "log", 16), resource.getrlimit(resource.RLIMIT_FSIZE)
    log.add(visit := Visit("a", requests=[Request(prompt(40), SamplingParams())]))
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "log").stat().st_size + 50, limits[1]))
    try:
        log.add(visit)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    log.add(visit)
    lines = (tmp_path / "log").read_text().splitlines()
    assert [json.loads(line)["input_length"] for line in lines] == [40, 40]
    assert "Serving goes on" in caplog.text
