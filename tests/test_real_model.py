"""Promises 1 and 2 on SmolLM2-135M-Instruct."""

import json
import subprocess
import sys

import pytest
import torch
from support import assert_matches_oracle, bits, greedy, mean_errors, oracle

from kestrel import LLM, SamplingParams
from kestrel.course.labs.handbook import HANDBOOK
from kestrel.kernels.cpu.sets import sets_here
from kestrel.model.tokenizer import Tokenizer

QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a list.",
    "Explain gravity to a child.",
    f"{HANDBOOK[:1500]}\nWhat is a cache line?",
]


@pytest.fixture(scope="module")
def prompts(smollm):
    return [Tokenizer(smollm).encode_chat([{"role": "user", "content": q}]) for q in QUESTIONS]


@pytest.fixture(scope="module")
def exact(smollm):
    return oracle(smollm)


def test_float32_greedy_equals_transformers_generate(make, smollm, exact, prompts):
    params = SamplingParams(max_tokens=32, temperature=0, logprobs=True)
    results = make(smollm, dtype="float32").generate(prompts, params)
    for ids, result in zip(prompts, results, strict=True):
        right = exact.generate(torch.tensor([ids]), max_new_tokens=32, do_sample=False)
        assert result.token_ids == right[0, len(ids) :].tolist()
    assert_matches_oracle(exact, prompts, results, tolerance=5e-4)
    assert "Paris" in results[0].text and results[0].finish_reason == "stop"


@pytest.mark.parametrize("kernels", sets_here())
def test_bfloat16_is_no_worse_than_transformers(make, smollm, exact, prompts, kernels):
    results = make(smollm, kernels=kernels).generate(prompts, greedy(48))
    ours, theirs = mean_errors(exact, oracle(smollm, torch.bfloat16), prompts, results)
    print(f"Mean error of log-probabilities: Kestrel {ours:.5f}, transformers {theirs:.5f}")
    assert 0 < ours <= 1.25 * theirs


def test_the_same_bits_every_way(make, smollm, prompts, tmp_path):
    settings = {"max_tokens": 24, "seed": 1, "logprobs": True, "ignore_eos": True}
    params = SamplingParams(**settings)
    plain = make(smollm, enable_prefix_caching=False)
    right = [bits(plain.generate([ids], params)[0]) for ids in prompts]
    assert [bits(r) for r in plain.generate(prompts, params)] == right

    tight = len(prompts[-1]) // 16 + 4
    with make(smollm, num_blocks=tight, max_num_batched_tokens=37, cache_dir=tmp_path) as llm:
        assert [bits(r) for r in llm.generate(prompts[::-1], params)] == right[::-1]
        assert llm.stats()["preemptions"] > 0

    # No close(): a normal exit has to do. The hub id names the same weights as the folder.
    script = f"""import json, kestrel
llm = kestrel.LLM(device="cpu", num_threads=1, cache_dir={str(tmp_path)!r})
[r] = llm.generate([{prompts[-1]}], kestrel.SamplingParams(**{settings}))
print(json.dumps([r.token_ids, r.logprobs, r.cached_tokens]))"""
    *found, cached = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert tuple(found) == right[-1]
    assert cached == (len(prompts[-1]) - 1) // 16 * 16


def test_a_chats_next_turn_reuses_the_reply_too():
    with LLM(device="cpu") as llm:
        messages = [{"role": "user", "content": "Explain gravity to a child."}]
        first = llm.chat(messages, SamplingParams(max_tokens=40, temperature=0))
        messages += [
            {"role": "assistant", "content": first.text},
            {"role": "user", "content": "Why?"},
        ]
        second = llm.chat(messages, greedy(1))
    assert second.cached_tokens == (first.prompt_tokens + 39) // 16 * 16 > first.prompt_tokens
