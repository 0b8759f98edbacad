"""Penalties, biases, masks and scores: the right values, and the same bits in any batch."""

import json
import math
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
import torch
import transformers
from support import assert_all_returned, greedy, oracle, prompt, sentencepiece

from kestrel import Parts, SamplingParams
from kestrel.engine.request import Request
from kestrel.engine.sampler import sample
from kestrel.engine.steering import steer

ROW = np.array([2, -2, 1, 0, 3], np.float32)
RULES = [
    {"presence_penalty": 1.5},
    {"frequency_penalty": -0.7},
    {"repetition_penalty": 1.8},
    {"min_p": 0.3, "temperature": 1.3},
    {"logit_bias": {5: 4, 9: -math.inf}},
    {"top_logprobs": 3, "prompt_logprobs": True},
]
SCHEMA = {
    "type": "object",
    "properties": {
        "bird": {"$ref": "#/$defs/bird"},
        "counts": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/count"}},
        "note": {"anyOf": [{"type": "string", "maxLength": 9}, {"type": "null"}]},
    },
    "required": ["bird", "counts", "note"],
    "additionalProperties": False,
    "$defs": {
        "bird": {"enum": ["kestrel", "紅隼", 'a "hawk"']},
        "count": {"type": "integer", "minimum": -5, "maximum": 99},
    },
}


def steered(**rule):
    request = Request([0, 1], SamplingParams(**rule))
    request.tokens += [2, 2, 1]
    return steer(ROW, request).tolist()


def test_each_rule_on_one_row():
    assert steered(presence_penalty=0.5) == [2, -2.5, 0.5, 0, 3]  # the reply's tokens only
    assert steered(frequency_penalty=0.5) == [2, -2.5, 0, 0, 3]
    assert steered(repetition_penalty=2) == [1, -4, 0.5, 0, 3]  # the prompt's too
    assert steered(logit_bias={3: 9, 4: -math.inf}) == [2, -2, 1, 9, -math.inf]
    assert steered(min_p=0.3) == [2, -math.inf, -math.inf, -math.inf, 3]
    assert steered(min_p=0.3, temperature=2) == [2, -math.inf, 1, -math.inf, 3]
    with pytest.raises(ValueError, match="forbids every token"):
        steered(logit_bias=dict.fromkeys(range(5), -math.inf))


def test_a_repetition_penalty_equals_transformers(make, tiny):
    ids, params = prompt(30), replace(greedy(25), repetition_penalty=1.7)
    how = transformers.GenerationConfig(repetition_penalty=1.7, max_new_tokens=25, eos_token_id=[])
    theirs = oracle(tiny).generate(torch.tensor([ids]), how, pad_token_id=0)[0, 30:].tolist()
    penalised, plain = make(dtype="float32").generate([ids] * 2, [params, greedy(25)])
    assert penalised.token_ids == theirs != plain.token_ids


def test_logprobs_are_the_models_own_whatever_steers(make, alone):
    tokens, logprobs = alone(prompt(9), greedy(1))
    banned = replace(greedy(1), logit_bias={tokens[0]: -100}, top_logprobs=2)
    [result] = make().generate([prompt(9)], banned)
    assert result.top_logprobs == [
        {tokens[0]: logprobs[0], result.token_ids[0]: result.logprobs[0]}
    ]


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_scores_equal_transformers(make, tiny, kernels):
    ids, params = prompt(70), replace(greedy(4), prompt_logprobs=True, top_logprobs=3)
    llm = make(dtype="float32", kernels=kernels, max_num_seqs=8, max_num_batched_tokens=30)
    llm.generate([ids], greedy(1))  # a cached prompt has no logits, so it must run again
    [result] = llm.generate([ids], params)
    tokens = ids + result.token_ids
    with torch.inference_mode():
        right = oracle(tiny)(torch.tensor([tokens[:-1]])).logits[0].log_softmax(-1)
    first, *scores = result.prompt_logprobs + result.logprobs
    none, *tops = result.prompt_top_logprobs + result.top_logprobs
    assert (first, none, result.cached_tokens) == (None, None, 0)
    np.testing.assert_allclose(scores, right[range(73), tokens[1:]], atol=1e-4)
    assert [list(top) for top in tops] == right.topk(3).indices.tolist()
    np.testing.assert_allclose([[*t.values()] for t in tops], right.topk(3).values, atol=1e-4)


def test_a_prompts_scores_have_the_bits_that_it_was_generated_with(make, alone):
    tokens, logprobs = alone(prompt(20), greedy(30))
    llm, params = make(), SamplingParams(max_tokens=0, prompt_logprobs=True)
    scored, lone = llm.generate([prompt(20) + tokens, [5]], params)
    assert (scored.token_ids, scored.finish_reason) == ([], "length")
    assert (scored.prompt_logprobs[20:], lone.prompt_logprobs) == (logprobs, [None])
    assert llm.stats()["generated_tokens"] == 0
    assert_all_returned(llm)


def test_the_same_bits_in_a_batch_with_chunks_hits_and_preemptions(make):
    each = [SamplingParams(max_tokens=40, seed=3, logprobs=True, **rule) for rule in RULES * 2]
    each = [replace(params, ignore_eos=True) for params in each]
    prompts = [prompt(40) + prompt(index + 1, index) for index in range(len(each))]
    quiet, busy = make(enable_prefix_caching=False), make(num_blocks=14, max_num_batched_tokens=13)
    expected = [quiet.generate([ids], how)[0] for ids, how in zip(prompts, each, strict=True)]
    assert [replace(r, cached_tokens=0) for r in busy.generate(prompts, each)] == expected
    assert busy.stats()["preemptions"] > 0 < busy.stats()["cached_tokens"]


@pytest.mark.parametrize("caching", [True, False])
def test_a_prompt_that_is_preempted_while_it_is_scored(make, caching):
    params = replace(greedy(2), prompt_logprobs=True)
    llm = make(max_num_batched_tokens=25, enable_prefix_caching=caching)
    request = llm.engine.add_request(prompt(90), params)
    for _ in range(2):
        llm.engine.step()
    llm.engine.scheduler.preempt(request)
    while llm.engine.has_unfinished_requests():
        llm.engine.step()
    assert request.result == make().generate([prompt(90)], params)[0]


def test_a_neighbours_failure_does_not_apply_a_penalty_twice(make):
    def picky(logits, requests):
        if any(request.params.top_k == 7 for request in requests):
            raise ZeroDivisionError
        return sample(logits, requests)

    params = SamplingParams(max_tokens=1, seed=1, logit_bias={5: 3}, logprobs=True, top_logprobs=2)
    engine = make(parts=Parts(sampler=picky)).engine
    good, bad = (engine.add_request([4, 5], p) for p in (params, SamplingParams(top_k=7)))
    engine.step()
    assert (good.result, bad.finish_reason) == (make().generate([[4, 5]], params)[0], "error")


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
def test_a_model_of_random_weights_writes_valid_json(make, talker, tmp_path, kind):
    llm = make(talker if kind == "bytes" else sentencepiece(tmp_path), num_blocks=256)
    each = [SamplingParams(seed=seed, json_schema=SCHEMA, stop=",") for seed in range(20)]
    results = llm.generate(["blue"] * 20, each)
    for result in results:
        jsonschema.validate(json.loads(result.text), SCHEMA)
    assert {result.finish_reason for result in results} == {"stop"}
    assert len({result.text for result in results}) > 15
    assert "".join(piece.text for piece in llm.stream("blue", each[7])) == results[7].text
    [cut] = llm.generate("blue", replace(each[7], max_tokens=4))
    assert cut.finish_reason == "length" and results[7].token_ids[:4] == cut.token_ids


def test_a_number_ends_at_the_end_token_even_if_that_is_ignored(make, talker):
    params = SamplingParams(json_schema={"type": "integer"}, logit_bias={2: 100}, ignore_eos=True)
    [result] = make(talker).generate("Hi", replace(params, seed=0))
    assert type(json.loads(result.text)) is int
    assert (result.token_ids[-1], result.finish_reason) == (2, "stop")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"temperature": 10**400}, "temperature"),
        ({"top_p": 10**5000}, "top_p"),
        ({"presence_penalty": math.nan}, "presence_penalty"),
        ({"frequency_penalty": 3}, "frequency_penalty"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"min_p": "0.1"}, "min_p"),
        ({"top_logprobs": -1}, "top_logprobs"),
        ({"logit_bias": {"5": 1}}, "token id in logit_bias"),
        ({"logit_bias": {5: 10**400}}, "logit_bias"),
        ({"logit_bias": {49152: 1}}, "last token id is 49151"),
        ({"json_schema": "{}"}, "dictionary"),
        ({"json_schema": {"const": {1, 2}}}, "written as JSON"),
        ({"json_schema": {"type": "array", "contains": {}}}, "contains"),
        ({"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "cannot be enforced"),
        ({"json_schema": {"$ref": "#/$defs/missing"}}, "cannot be enforced"),
    ],
    ids=range(15),
)
def test_bad_settings_are_named_before_anything_is_queued(make, talker, settings, cause):
    llm = make(talker)
    with pytest.raises(ValueError, match=cause):
        llm.generate("Hi", SamplingParams(**settings))
    assert llm.stats()["steps"] == 0


def test_settings_do_not_change_with_the_callers_dictionaries():
    bias, schema = {5: 1}, {"enum": [1]}
    params = SamplingParams(logit_bias=bias, json_schema=schema)
    bias.clear(), schema["enum"].clear()
    assert {params: 1}[SamplingParams(logit_bias={5: 1}, json_schema={"enum": [1]})] == 1
