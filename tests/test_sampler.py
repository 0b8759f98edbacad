import numpy as np
import pytest
import torch
from support import prompt

from kestrel import SamplingParams
from kestrel.engine.request import Request
from kestrel.engine.sampler import draw, sample
from kestrel.kernels.triton.sampler import sample_on_device

LOGITS = np.log(np.array([0.1, 0.4, 0.2, 0.3], np.float32))


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_k": 99}, [1, 4, 2, 3]),
        ({"top_p": 0.75}, [0, 4, 2, 3]),
        ({"top_p": 0.01}, [0, 1, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3]),
    ],
    ids=str,
)
def test_each_token_gets_its_share_of_the_draws(settings, shares):
    draws = (np.arange(sum(shares)) + 0.5) / sum(shares)
    tokens = [draw(LOGITS, SamplingParams(**settings), u) for u in draws]
    assert np.bincount(tokens, minlength=4).tolist() == shares


def test_the_lowest_and_highest_draws_never_land_on_a_dropped_token():
    assert [draw(LOGITS, SamplingParams(top_k=1), u) for u in (0, 1 - 2**-53)] == [1, 1]


def test_logprobs_come_before_temperature():
    request = Request([0], SamplingParams(temperature=0.01, logprobs=True))
    assert sample(LOGITS[None], [request]) == [(1, pytest.approx(np.log(0.4)))]


@pytest.mark.parametrize("most_drawn", [1 << 22, 7 * 50, 1])
def test_the_device_sampler_follows_the_same_rule(monkeypatch, most_drawn):
    monkeypatch.setattr("kestrel.kernels.triton.sampler.MOST_DRAWN", most_drawn)
    settings = [
        {},
        {"temperature": 0},
        {"top_k": 5},
        {"top_p": 0.6},
        {"top_k": 9, "top_p": 0.8},
    ] * 20
    logits = np.random.default_rng(0).normal(size=(len(settings), 50)).astype(np.float32)

    def requests():
        return [
            Request([0], SamplingParams(seed=n, logprobs=True, **s)) for n, s in enumerate(settings)
        ]

    found = sample_on_device(torch.tensor(logits), requests())
    np.testing.assert_allclose(found, sample(logits, requests()), atol=1e-5)


def test_seeds_repeat_and_their_absence_does_not(make):
    params = [
        SamplingParams(max_tokens=20, seed=s, ignore_eos=True) for s in (1, 1, -1, None, None)
    ]
    replies = [tuple(result.token_ids) for result in make().generate([prompt(5)] * 5, params)]
    assert replies[0] == replies[1] and len(set(replies)) == 4


@pytest.mark.parametrize(
    "bad",
    [
        {"max_tokens": 0},
        {"max_tokens": 2.5},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": 0},
        {"top_p": "1"},
        {"top_k": -2},
        {"seed": "x"},
        {"stop": ""},
        {"stop": [1]},
        {"stop": ["x"] * 65},
    ],
    ids=lambda bad: str(bad)[:30],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SamplingParams(**bad)
