"""The answers of days 21 to 23 and 29, fitted into an engine."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import assert_all_returned, bits, greedy, prompt

from kestrel import Parts, SamplingParams
from kestrel.course import my_engine
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.reader import saved
from kestrel.course.reader.seams import parts_for
from kestrel.engine.graphs import GraphRunner, pad_to_graph

PROMPTS = [prompt(length, length) for length in (9, 21, 14)]
CRAMPED = {"block_size": 4, "num_blocks": 12, "max_num_batched_tokens": 8}


@pytest.fixture
def with_solution(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))

    def build(day, name, **options):
        exercise = exercises_of(day)[name]
        saved.save(day, exercise, exercise.solution)
        return my_engine(name, model=tiny, **CRAMPED | options)

    return build


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1)])
def test_paged_attention_runs_the_model(with_solution, make, dtype, tolerance):
    options = {"dtype": dtype, "kernels": "cpu"}  # other sets round, and enlarge small differences
    results = with_solution(21, "paged_attention", **options).generate(PROMPTS, greedy(4))
    ours = make(**options)
    for found, right in zip(results, ours.generate(PROMPTS, greedy(4)), strict=True):
        assert found.token_ids == right.token_ids
        np.testing.assert_allclose(found.logprobs, right.logprobs, atol=tolerance)


@pytest.mark.parametrize("caching", [False, True])
def test_the_scheduling_step_preempts_and_changes_no_bit(with_solution, alone, caching):
    llm = with_solution(22, "plan_step", enable_prefix_caching=caching)
    results = llm.generate(PROMPTS, greedy(16))
    assert [bits(result) for result in results] == [alone(ids, greedy(16)) for ids in PROMPTS]
    assert llm.stats()["preemptions"] > 0
    assert_all_returned(llm)


def test_the_sampler_draws_what_ours_does(with_solution, alone):
    params = SamplingParams(max_tokens=9, temperature=2, top_k=40, top_p=0.9, seed=1, logprobs=True)
    results = with_solution(23, "draw_token").generate(PROMPTS, params)
    assert [bits(result) for result in results] == [alone(ids, params) for ids in PROMPTS]


def test_a_sampler_that_scribbles_on_the_logits_spoils_no_logprob(make):
    def scribble(logits, params, roll):
        logits /= params.temperature
        return logits.argmax()

    llm = make(parts=Parts(**parts_for(exercises_of(23)["draw_token"].fit(scribble))))
    hot = SamplingParams(max_tokens=6, temperature=2, logprobs=True, ignore_eos=True)
    first, second = llm.generate([PROMPTS[0]] * 2, [hot, greedy(6)])
    assert bits(first) == bits(second)


def test_padding_into_block_0_harms_its_owner_and_nobody_else(make, alone):
    def careless(spans, sizes, spare_block):
        return pad_to_graph(spans, sizes, 0)

    runner = partial(GraphRunner, record=lambda step: step, pad=careless)
    results = make(max_num_seqs=4, parts=Parts(runner=runner)).generate(PROMPTS, greedy())
    same = [bits(r) == alone(ids, greedy()) for ids, r in zip(PROMPTS, results, strict=True)]
    assert same == [False, True, True]


def test_project_4s_baseline_leaves_room_to_improve(capsys):
    page = (Path(__file__).parents[1] / "book/project4.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    shares = [int(share) for share in re.findall(r"(\d+)% served", capsys.readouterr().out)]
    assert shares == sorted(shares, reverse=True) and shares[0] > 50 > shares[-1]
