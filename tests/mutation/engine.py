"""Run one part in the real engine, on sizes that no check uses, and say what the engine did."""

import functools
import json
import os
import tempfile
import urllib.request
from dataclasses import replace
from pathlib import Path

import numpy as np
from support import (
    as_if_it_passed,
    assert_all_returned,
    guessing_with,
    prompt,
    save_model,
    sentencepiece,
)

from kestrel import SamplingParams
from kestrel.course import my_engine, my_server
from kestrel.course.reader import saved

SCRATCH = tempfile.TemporaryDirectory()
GREEDY = SamplingParams(max_tokens=25, temperature=0, logprobs=True, ignore_eos=True)
SAMPLED = replace(GREEDY, temperature=0.8, top_k=40, top_p=0.9, seed=3)
LOOPING = replace(GREEDY, logit_bias={7: 100})  # so that guesses come true
COUNTS = "steps", "preemptions", "evictions", "computed_tokens", "accepted_tokens"


@functools.cache
def engines():
    folder = Path(SCRATCH.name)
    return [
        {"model": sentencepiece(folder / "llama"), "block_size": 11, "num_blocks": 12},
        {"model": save_model(folder / "qwen3", "qwen3"), "block_size": 32, "num_blocks": 5},
    ]


def behaviour(day, name, source):
    """(what every right answer gives, log-probabilities, counts that a policy may change)"""
    os.environ["MY_KESTREL"] = "."
    as_if_it_passed(saved.path_of(day, name), source)
    replies, logprobs, counts = [], [], []
    for number, sizes in enumerate(engines()):
        limits = {"max_num_batched_tokens": 37, "max_num_seqs": 3, "dtype": "bfloat16"}
        for folder in None, f"kv{number}", f"kv{number}":  # the last is a restart
            with my_engine(name, cache_dir=folder, draft="ngram", **sizes, **limits) as llm:
                results = list(_requests(guessing_with(llm), one_at_a_time=bool(folder)))
                replies += [result.token_ids for result in results]
                logprobs += [x for result in results for x in result.logprobs]
                counts += [result.cached_tokens for result in results]
                counts += [] if folder else [llm.stats()[count] for count in COUNTS]
                if day == 30 and not number:
                    replies += _chats(llm)
                assert_all_returned(llm)
    return replies, logprobs, counts


def differences(found, right, has_a_score):
    if found is None:
        return ["a crash, or no end"]
    same = {
        "replies": found[0] == right[0],
        "log-probabilities": found[0] != right[0] or np.allclose(found[1], right[1], atol=0.02),
        "counts": has_a_score or found[2] == right[2],
    }
    return [what for what, is_same in same.items() if not is_same]


def _requests(llm, one_at_a_time):
    shared = prompt(66)
    prompts = [shared + prompt(9, 1), prompt(45, 2), shared, [7] * 5, shared[:33], prompt(1, 3)]
    params = [GREEDY, SAMPLED, SAMPLED, LOOPING, GREEDY, SAMPLED]
    if not one_at_a_time:
        yield from llm.generate(prompts, params)
        return
    for ids, how in zip(prompts, params, strict=True):
        yield from llm.generate([ids], how)
        llm.flush()  # or the disk's pace would change the counts


def _chats(llm):
    with my_server(llm) as server:
        for stream in False, True:
            body = {"model": server.name, "messages": [{"role": "user", "content": "blue sky"}]}
            body |= {"max_tokens": 9, "temperature": 0, "stream": stream}
            address, kind = (
                f"{server.url}/v1/chat/completions",
                {"Content-Type": "application/json"},
            )
            asked = urllib.request.Request(address, json.dumps(body).encode(), kind)
            with urllib.request.urlopen(asked) as reply:
                events = [
                    x.removeprefix("data: ") for x in reply.read().decode().split("\n\n") if x
                ]
            yield [x if x == "[DONE]" else json.loads(x)["choices"] for x in events]
