"""What the server's tests share: a real server on loopback, and a sampler that they direct."""

import http.client
import json
import math
import threading
import time
from contextlib import closing, contextmanager

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from kestrel import LLM, Parts
from kestrel.engine.sampler import sample
from kestrel.serve import Server

HELLO = [{"role": "user", "content": "Hello"}]
JSON = {"Content-Type": "application/json"}
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
OLD_ENDPOINT = pytest.mark.filterwarnings("ignore:deprecated")  # the client's view of TEXT


class Director:
    """A sampler that can be given its lines, held up, slowed down, or made to fail."""

    def __init__(self):
        self.go = threading.Event()
        self.reset()

    def reset(self):
        self.script, self.fail_at, self.pause, self.largest_batch = None, None, 0, 0
        self.then_sample = False  # where the script ends
        self.obeys = False  # whether it fails if a mask forbids the script's token
        self.prompts = []  # for each step, the length of each request's prompt
        self.go.set()

    def __call__(self, logits, requests):
        assert self.go.wait(30)
        time.sleep(self.pause)
        self.largest_batch = max(self.largest_batch, len(requests))
        done = [len(r.tokens) - r.prompt_tokens for r in requests]
        if self.fail_at in done:
            raise ZeroDivisionError("a secret")
        self.prompts.append([r.prompt_tokens for r in requests])
        if not self.script:
            return sample(logits, requests)
        if self.obeys:
            assert all(logits[row, self.script[n]] > -math.inf for row, n in enumerate(done))
        return [
            sample(logits[row : row + 1], [request])[0]
            if self.then_sample and n >= len(self.script)
            else (self.script[n], None)
            for row, (n, request) in enumerate(zip(done, requests, strict=True))
        ]


class Site:
    def __init__(self, server, director):
        self.server, self.llm, self.director = server, server.llm, director
        self.client = self.connect("key")

    def connect(self, key):
        url = f"{self.server.url}/v1"
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=60)

    def chat(self, messages=HELLO, **options):
        options = {"model": "talker", "max_tokens": 6, "temperature": 0} | options
        return self.client.chat.completions.create(messages=messages, **options)

    def complete(self, prompt="Hello", **options):
        options = {"model": "talker", "temperature": 0} | options
        return self.client.completions.create(prompt=prompt, **options)

    def open(self, method, path, body=None, headers=JSON):
        """Send a request that the client would not, and leave the reply unread."""
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {"Authorization": "Bearer key"} | headers)
        return connection

    def raw(self, *request):
        with closing(self.open(*request)) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metrics(self):
        families = text_string_to_metric_families(self.raw("GET", "/metrics")[1])
        return {
            " ".join([s.name.removeprefix("kestrel_"), *s.labels.values()]): s.value
            for family in families
            for s in family.samples
        }


@contextmanager
def site(model, engine=None, **options):
    director = Director()
    engine = {"device": "cpu", "num_blocks": 128} | (engine or {})
    with (
        LLM(model, **engine, parts=Parts(sampler=director)) as llm,
        Server(llm, served_model_name="talker", **options) as server,
        (made := Site(server, director)).client,
    ):
        try:
            yield made
        finally:
            director.reset()


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
