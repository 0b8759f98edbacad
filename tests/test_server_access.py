"""Who may reach the server, and what one tenant can learn of another."""

import json
import re
import socket
from contextlib import closing

import openai
import pytest
from serving import HELLO, JSON, OLD_ENDPOINT, TEXT, site
from support import prompt

from kestrel.serve import Server, server

pytestmark = OLD_ENDPOINT
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def open_to_all(talker):
    with site(talker, allow_hosts=["LLM.example"], allow_origins=["https://App.example:443/"]) as s:
        yield s


@pytest.fixture(scope="module")
def keyed(talker):
    with site(talker, api_key=["key", "other"], allow_origins=[PAGE]) as s:
        yield s


def response_to(s, method, path, headers, body=None):
    with closing(s.open(method, path, body, headers)) as connection:
        (response := connection.getresponse()).read()
        return response


@pytest.mark.parametrize(
    ("status", "hosts"),
    [
        (200, ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8000", "llm.example.:443"]),
        (403, ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", ""]),
        (403, ["a.llm.example", "evil.example@localhost", "localhost/a", "[::1", "192.0.2.1"]),
    ],
)
def test_only_its_own_names_are_answered(open_to_all, status, hosts):
    for path in ("/v1/models", "/health"):
        found = {host: open_to_all.raw("GET", path, None, {"Host": host})[0] for host in hosts}
        assert found == dict.fromkeys(hosts, status)


def test_a_page_that_is_not_allowed_gets_nothing_done(open_to_all):
    s, steps = open_to_all, open_to_all.llm.stats()["steps"]
    for page in ("https://evil.example", "null", "http://app.example", "http://localhost:3000", ""):
        for method, path in ("POST", TEXT), ("OPTIONS", TEXT), ("POST", "/reset_prefix_cache"):
            response = response_to(s, method, path, JSON | {"Origin": page}, {"prompt": "a"})
            assert response.status == 403 and "access-control-allow-origin" not in response.headers
    assert s.llm.stats()["steps"] == steps
    assert s.raw("GET", "/v1/models", None, {"Origin": s.server.url})[0] == 200


def test_an_allowed_page_gets_cors_with_no_key_for_the_preflight_and_on_errors(keyed):
    asking = {"Origin": PAGE, "Authorization": "", "Access-Control-Request-Method": "POST"}
    asking["Access-Control-Request-Headers"] = "authorization,x-stainless-os"
    preflight = response_to(keyed, "OPTIONS", TEXT, asking)
    assert preflight.headers["access-control-allow-headers"] == "authorization,x-stainless-os"
    body, sent = {"prompt": "a", "max_tokens": 1, "stream": True}, JSON | {"Origin": PAGE}
    replies = [
        response_to(keyed, "POST", TEXT, sent | x, body) for x in ({}, {"Authorization": ""})
    ]
    found = [(r.status, r.headers["access-control-allow-origin"]) for r in (preflight, *replies)]
    assert found == [(200, PAGE), (200, PAGE), (401, PAGE)]


@pytest.mark.parametrize(
    "setting",
    [
        {"allow_hosts": "llm.example"},
        {"allow_hosts": ["http://llm.example"]},
        {"allow_origins": ["app.example"]},
        {"allow_origins": ["https://app.example/chat"]},
        {"api_key": ["key", ""]},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused(open_to_all, setting):
    with pytest.raises(ValueError, match=r"such as|ASCII"):
        Server(open_to_all.llm, **setting)


def test_on_a_public_address_it_makes_a_key_and_keeps_its_cache(make, talker, monkeypatch, capsys):
    class SeemsPublic(socket.socket):
        """It listens on loopback alone."""

        def getsockname(self):
            return "0.0.0.0", super().getsockname()[1]

    listen = server.listen
    monkeypatch.setattr(
        server, "listen", lambda _, port: SeemsPublic(fileno=listen("127.0.0.1", port).detach())
    )
    llm, keys, cached = make(talker), [], []
    for _ in range(2):
        with Server(llm, host="0.0.0.0") as public:
            keys += re.findall(r"API key: (\w+)", capsys.readouterr().err)
            url, host = f"http://127.0.0.1:{public.port}/v1", {"Host": "192.0.2.1:8000"}
            with openai.OpenAI(base_url=url, api_key=keys[-1], default_headers=host) as client:
                reply = client.chat.completions.create(model=llm.name, messages=HELLO, max_tokens=1)
                cached.append(reply.usage.prompt_tokens_details.cached_tokens)
                with pytest.raises(openai.AuthenticationError):
                    client.with_options(api_key="none").models.list()
                with pytest.raises(openai.PermissionDeniedError):
                    client.models.list(extra_headers={"Host": "evil.example"})
    assert (len(set(keys)), keys[-1], cached) == (2, public.made_key, [0, 16])
    with Server(llm, host="0.0.0.0", api_key="mine") as public:
        assert (public.made_key, capsys.readouterr().err) == (None, "")


def reuse(s, ids, key="key", salt=None):
    body = {"prompt": ids, "max_tokens": 1, "explain_cache": True, "cache_salt": salt}
    reply = json.loads(s.raw("POST", TEXT, body, JSON | {"Authorization": f"Bearer {key}"})[1])
    return reply["usage"]["prompt_tokens_details"]["reuse"][0]


def clear(s, key="key", **body):
    headers = JSON | {"Authorization": f"Bearer {key}"}
    assert s.raw("POST", "/reset_prefix_cache", body or None, headers)[0] == 200


def test_a_key_learns_of_and_clears_only_its_own(keyed):
    secret, everyone = prompt(40), [(k, x) for k in ("key", "other") for x in (None, "a", "b")]
    guess = [*secret[:5], *prompt(35, 1)]

    def hits():
        return [reuse(keyed, secret, *who)["memory"] for who in everyone]

    reuse(keyed, secret)
    assert reuse(keyed, guess, "other")["reason"] == "first"
    assert reuse(keyed, guess)["differs_at"] == 5
    assert (hits(), hits()) == ([32, 0, 0, 0, 0, 0], [32] * 6)
    clear(keyed, cache_salt="a")
    assert hits() == [32, 0, 32, 32, 32, 32]
    clear(keyed, "other")
    assert hits() == [32, 32, 32, 0, 0, 0]
    rendered = keyed.raw("POST", f"{TEXT}/render", {"prompt": "a", "cache_salt": "a"})[1]
    assert json.loads(rendered)[0]["cache_salt"] == "a"


def test_a_client_with_no_tenant_gets_no_place_and_clears_nobodys(open_to_all):
    s, secret = open_to_all, prompt(40, 2)
    for salt in (None, "mine"):
        reuse(s, secret, salt=salt)
    told = [reuse(s, [*secret[:right], *prompt(40, right)]) for right in (3, 7)]
    assert told[0] == told[1] and told[0]["differs_at"] is None
    assert reuse(s, [*secret[:7], *prompt(40, 7)], salt="mine")["differs_at"] == 7
    clear(s)
    assert [reuse(s, secret, salt=salt)["memory"] for salt in (None, "mine")] == [0, 32]
