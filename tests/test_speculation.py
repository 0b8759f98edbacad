"""Guesses change the number of steps, and nothing else."""

import json
import logging
import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from serving import TEXT, Site
from support import (
    VOCAB,
    assert_all_returned,
    bits,
    fickle,
    greedy,
    guessing_with,
    prompt,
    save_model,
    sentencepiece,
)

from kestrel import LLM, Parts, SamplingParams
from kestrel.engine.graphs import GraphRunner
from kestrel.engine.span import joined
from kestrel.kernels.interface import Span, make_batch
from kestrel.serve import Server
from kestrel.speculation.lookup import look_up
from kestrel.speculation.proposer import Guess

SAMPLED = SamplingParams(max_tokens=30, seed=3, logprobs=True, ignore_eos=True)
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def knowing(results, prompts, wrong_every=4):
    """A proposer that knows these replies, and gets every few tokens wrong."""
    texts = [ids + result.token_ids for ids, result in zip(prompts, results, strict=True)]

    def propose(request, count):
        text = next(text for text in texts if text[: len(request.tokens)] == request.tokens)
        places = range(len(request.tokens), len(text))
        return [*(text[n] if n % wrong_every else 5 for n in places), 6, 6, 6][:count]

    return propose


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"temperature": 0},
        {"top_k": 5, "top_p": 0.9, "min_p": 0.05, "top_logprobs": 3},
        {"repetition_penalty": 1.5, "frequency_penalty": 1.0, "presence_penalty": 0.5},
        {"prompt_logprobs": True, "logit_bias": {9: 12.0}},
        {"json_schema": SCHEMA},
        {"stop": ["ing", "tion"], "max_tokens": 200},
    ],
    ids=str,
)
def test_every_setting_gives_the_same_result(make, talker, changes):
    params, prompts = replace(SAMPLED, **changes), [prompt(n, n) for n in (3, 20, 33)]
    expected = make(talker, enable_prefix_caching=False).generate(prompts, params)
    llm = make(talker, draft="ngram", max_num_batched_tokens=24)
    assert guessing_with(llm, knowing(expected, prompts)).generate(prompts, params) == expected
    stats = llm.stats()
    assert 0 < stats["accepted_tokens"] < stats["proposed_tokens"]
    assert stats["generated_tokens"] == sum(len(result.token_ids) for result in expected)
    assert "stop" not in changes or {result.finish_reason for result in expected} == {"stop"}
    assert_all_returned(llm)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"quantization": "int4", "kv_cache_dtype": "int8"}, marks=pytest.mark.slow),
        {"max_num_seqs": 1},
        {"max_model_len": 27},
        {"num_blocks": 7, "block_size": 4},
        {"enable_prefix_caching": False, "block_size": 1, "num_blocks": 128},
        {"parts": Parts(runner=lambda *sizes: GraphRunner(*sizes, record=lambda step: step))},
        pytest.param({"tensor_parallel_size": 2}, marks=pytest.mark.slow),
    ],
    ids=lambda options: next(iter(options)),
)
def test_every_kind_of_engine_gives_the_same_result(make, options):
    prompts = [prompt(9, 1), prompt(14, 2)]
    with make(**options) as plain, make(draft="ngram", **options) as llm:
        expected = plain.generate(prompts, SAMPLED)
        assert guessing_with(llm, knowing(expected, prompts)).generate(prompts, SAMPLED) == expected
        assert llm.stats()["steps"] < plain.stats()["steps"]
        assert_all_returned(llm)


def test_each_right_guess_saves_a_step(make):
    [expected] = make().generate([prompt(9)], greedy(20))
    llm = guessing_with(
        make(draft="ngram"), lambda r, n: expected.token_ids[len(r.tokens) - 9 :][:3]
    )
    assert llm.generate([prompt(9)], greedy(20)) == [expected]
    names = "steps", "proposed_tokens", "accepted_tokens", "computed_tokens"
    assert [llm.stats()[name] for name in names] == [1 + 5, 14, 14, 9 + 19]


def test_the_disk_gets_the_very_files_that_it_would_without_guesses(make, alone, tmp_path):
    files = {}
    for name in (None, "ngram"):
        with make(draft=name, block_size=4, cache_dir=(folder := tmp_path / str(name))) as llm:
            name and guessing_with(llm, fickle(alone, Random(0)))
            llm.generate([prompt(7, seed) for seed in range(4)], SAMPLED)
        files[name] = {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")}
    assert llm.stats()["proposed_tokens"] > llm.stats()["accepted_tokens"] > 0
    assert len(files[None]) == 4 * 9
    assert files["ngram"] == files[None]


def test_streams_and_the_server(make, talker):
    [expected] = make(talker).generate([ids := prompt(9)], SAMPLED)
    llm = guessing_with(make(talker, draft="ngram"), knowing([expected], [ids]))
    pieces = list(llm.stream(ids, SAMPLED))
    assert [piece.token_id for piece in pieces] == expected.token_ids
    assert "".join(piece.text for piece in pieces) == expected.text
    assert [piece.result for piece in pieces] == [None] * 29 + [expected]
    body = {"prompt": ids, "max_tokens": 30, "seed": 3, "ignore_eos": True, "logprobs": 0}
    with Server(llm) as server, (site := Site(server, None)).client:
        (_, said), metrics = site.raw("POST", TEXT, body | {"stream": True}), site.metrics()
    choices = [json.loads(line[6:])["choices"][0] for line in said.split("\n\n") if "{" in line]
    assert "".join(choice["text"] for choice in choices) == expected.text
    assert [x for c in choices for x in c["logprobs"]["token_logprobs"]] == expected.logprobs
    for name in ("proposed_tokens", "accepted_tokens"):
        assert metrics[f"{name}_total"] == llm.stats()[name] > 0


@pytest.mark.parametrize("guesses", [[VOCAB], [-1], [1.5], None, "ab", [Guess(5, 2.0)]], ids=repr)
def test_a_broken_proposer_costs_one_warning(make, alone, caplog, guesses):
    llm = guessing_with(make(parts=Parts(proposer=lambda *_: guesses)))
    with caplog.at_level(logging.WARNING):
        assert bits(llm.generate([prompt(9)], SAMPLED)[0]) == alone(prompt(9), SAMPLED)
    assert [record.message for record in caplog.records] == [
        "The proposer failed. Answers are unaffected."
    ]
    assert llm.stats()["proposed_tokens"] == 0


def test_a_pass_that_fails_gives_back_the_guesses_blocks(make, monkeypatch):
    llm = guessing_with(make(draft="ngram", block_size=2), lambda *_: [5] * 9)
    request = llm.engine.add_request(prompt(5), SAMPLED)
    llm.engine.step()
    monkeypatch.setattr(llm.engine.runner.plain, "forward", lambda spans: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        llm.engine.step()
    assert (len(request.block_table), llm.stats()["used_blocks"]) == (3, 3)


def only_its_draft(llm):
    """Without the draft's confidences, because random weights are sure of nothing."""
    draft = llm.engine.runner.chooser.proposers[-1]
    return guessing_with(llm, lambda *asked: [guess.token for guess in draft(*asked)])


def test_a_draft_model_that_is_the_model_itself_is_nearly_always_right(make, alone, tiny):
    llm = only_its_draft(make(draft=tiny, quantization="int4"))
    prompts = [prompt(n, n) for n in (5, 300, 6, 7, 8, 9)]  # more than it keeps KV for
    assert llm.generate(prompts, greedy(24)) == make(quantization="int4").generate(
        prompts, greedy(24)
    )
    assert llm.stats()["accepted_tokens"] == llm.stats()["proposed_tokens"] > 60
    sampled = only_its_draft(make(draft=tiny))
    assert bits(sampled.generate([prompt(9)], SAMPLED)[0]) == alone(prompt(9), SAMPLED)
    assert sampled.stats()["proposed_tokens"] > sampled.stats()["accepted_tokens"]


def test_the_draft_reads_a_conversation_once_and_keeps_tenants_apart(make, tiny, monkeypatch):
    llm, read = make(draft=tiny), []
    runner = llm.engine.runner.chooser.proposers[-1].runner
    only_its_draft(llm)
    forward = runner.forward
    monkeypatch.setattr(runner, "forward", lambda spans: read.append(spans[0]) or forward(spans))
    starts = []
    for ids, salt in [(prompt(60), "a"), ([*prompt(60), 1], "a"), (prompt(60), "b")]:
        read.clear()
        llm.generate([ids], greedy(8), cache_salt=salt)
        starts.append(read[0].start)
    assert starts == [0, 60, 0]


def test_a_draft_with_other_tokens_is_refused_before_any_weights_are_read(talker, tiny, tmp_path):
    other = sentencepiece(tmp_path / "other")
    bare = shutil.copytree(
        talker, tmp_path / "bare", ignore=shutil.ignore_patterns("*.safetensors")
    )
    wider = save_model(tmp_path / "wider", vocab_size=400)
    for model, guesser in [(bare, other), (bare, tiny), (tiny, wider)]:
        with pytest.raises(ValueError, match="has another tokenizer"):
            LLM(model, draft=guesser)
    for bad in ("", 3, True):
        with pytest.raises(ValueError, match="draft is 'ngram', a hub id or a folder"):
            LLM(tiny, draft=bad)
    with pytest.raises(ValueError, match="do the same job"):
        LLM(tiny, draft=tiny, parts=Parts(proposer=lambda *_: []))


def test_the_lookup():
    assert look_up([4, 5, 6, 7, 8, 4, 5], 9) == [6, 7]
    assert look_up([*range(40), *range(20)], 15) == list(range(20, 35))
    assert look_up([1, 2, 3], 3) == look_up([1], 3) == []


def test_a_requests_guesses_are_one_sequence_to_attention():
    spans = [Span([1], 6, [9], True), *(Span([2], n, [4, 5], True) for n in (7, 8, 9))]
    batch = joined(plain := make_batch(spans, 8), spans)
    assert (batch.starts.tolist(), batch.singles, batch.longest) == ([0, 1, 4], 1, 3)
    assert batch.block_tables.tolist() == [[9, 0], [4, 5]]
    for name in ("token_ids", "positions", "slots", "logit_rows"):
        assert np.array_equal(getattr(batch, name), getattr(plain, name))
