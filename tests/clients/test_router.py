"""Replicas behind vLLM's router, with a shared tier, and one of them killed under load."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import openai
import pytest
import valkey
from serving import until

from kestrel import LLM, SamplingParams
from kestrel.cache.tenants import tenant_id
from kestrel.course.labs.replicas import (
    MISSING,
    block_server,
    free_port,
    program,
    replicas,
    started,
)

USERS, TURNS, KILLED_AFTER = 6, 6, 3
pytestmark = pytest.mark.skipif(not program(), reason=MISSING)


def answers(url):
    with suppress(OSError), urlopen(url) as response:
        return response.status == 200


def test_conversations_stay_with_one_replica_and_outlive_it(talker):
    flags = "--model", talker, "--device", "cpu", "--served-model-name", "m", "--num-threads", 1
    url = f"http://127.0.0.1:{(port := free_port())}"
    with block_server() as server, replicas(2, *flags, "--cache-url", server.url) as pair:
        router = [sys.executable, "-m", "vllm_router.launch_router", "--policy", "cache_aware"]
        router += ["--host", "127.0.0.1", "--port", port, "--worker-urls", *(r.url for r in pair)]
        router += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=120)
        halfway, victims = threading.Barrier(USERS, timeout=120), []

        def home(reply):
            until(lambda: any(reply.id in replica.log.read_text() for replica in pair))
            return int(reply.id in pair[1].log.read_text())

        def talk(user):
            chat, turns = [{"role": "system", "content": f"Notes of user {user}. " * 20}], []
            for turn in range(TURNS):
                chat.append({"role": "user", "content": f"Question {turn}"})
                if turn == KILLED_AFTER and halfway.wait() == 0:
                    victims.append(turns[0][2])
                    pair[victims[0]].process.kill()  # the other users' requests are on their way
                extra = {"cache_salt": f"{user}", "explain_cache": True}
                how = {"max_tokens": 8, "temperature": 0, "extra_body": extra}
                reply = client.chat.completions.create(model="m", messages=chat, **how)
                turns.append((list(chat), reply, home(reply) if turn < KILLED_AFTER else None))
                chat.append({"role": "assistant", "content": reply.choices[0].message.content})
            return turns

        with started(router), client, ThreadPoolExecutor(USERS) as users:
            until(lambda: answers(f"{url}/v1/models"), seconds=120)
            talks = list(users.map(talk, range(USERS)))
            survivor = pair[1 - victims[0]].log.read_text()
            hello = {"model": "m", "messages": talks[0][0][0], "max_tokens": 1}
            stranger = client.chat.completions.create(**hello, extra_body={"cache_salt": "new"})
            client.chat.completions.create(**hello)
            with valkey.from_url(server.url) as keys:
                unsalted, tenants = (f"*:{tenant_id(salt)}:*" for salt in (None, "0"))
                until(lambda: keys.keys(unsalted))
                with suppress(HTTPError):  # the router reports that one replica did not answer
                    urlopen(Request(f"{url}/flush_cache", b"")).close()
                assert keys.keys(unsalted) == [] != keys.keys(tenants)

    assert stranger.usage.prompt_tokens_details.cached_tokens == 0
    homes = [{home for _, _, home in turns[:KILLED_AFTER]} for turns in talks]
    assert all(len(each) == 1 for each in homes)
    for turns, first_home in zip(talks, homes, strict=True):
        moved = next(reply for _, reply, _ in turns if reply.id in survivor)
        [reuse] = moved.usage.prompt_tokens_details.reuse
        assert (reuse["shared"] >= 128) == (first_home == set(victims))
    assert not re.search(r" [45]\d\d \d", survivor)
    with LLM(talker, device="cpu", enable_prefix_caching=False) as alone:
        for chat, reply, _ in (turn for turns in talks for turn in turns):
            text = alone.chat(chat, SamplingParams(max_tokens=8, temperature=0)).text
            assert reply.choices[0].message.content == text
