"""Sampling and sameness."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong, agrees, attempt, brief, number
from kestrel.course.figures.day23 import chances_of, strips
from kestrel.engine.params import SamplingParams
from kestrel.engine.sampler import sample

FOUR = np.log(np.array([0.1, 0.4, 0.2, 0.3], np.float32))
MANY = np.random.default_rng(0).normal(0, 2, 50).astype(np.float32)
# Logits, settings, and the likely cause of a wrong token. Each brings in one more rule.
CASES: list[tuple[np.ndarray, dict[str, Any], str]] = [
    (FOUR, {}, "Lay the chances end to end in order of id, and find the first edge past the roll."),
    (FOUR, {"temperature": 0.5}, "Divide the logits by the temperature, before the exponential."),
    (FOUR + 1000, {}, "Subtract the largest logit first, or the exponential overflows."),
    (FOUR, {"top_k": 2}, "Keep the k likeliest in their places, and scale them to add up to 1."),
    (FOUR, {"top_k": 99}, "A top_k beyond the vocabulary keeps every token."),
    (FOUR, {"top_k": -1}, "A top_k of 0 or -1 keeps every token."),
    (FOUR, {"top_p": 0.75}, "The token that takes the total past top_p is kept."),
    (FOUR, {"top_p": 0.01}, "The likeliest token is always kept."),
    (FOUR, {"top_k": 3, "top_p": 0.75}, "top_p is a share of what top_k has left."),
    (FOUR, {"temperature": 0.5, "top_p": 0.75}, "Temperature comes before top_p."),
    (MANY, {"temperature": 1.5, "top_k": 20, "top_p": 0.9}, "Temperature, then top_k, then top_p."),
]


def draw_token(logits: np.ndarray, params: Any, roll: float) -> int:
    weights = np.exp((logits.astype(np.float64) - logits.max()) / params.temperature)
    ranked = np.argsort(-weights)
    if params.top_k > 0:
        weights[ranked[params.top_k :]] = 0
    mass = weights[ranked].cumsum()
    last_kept = np.searchsorted(mass, params.top_p * mass[-1])
    weights[ranked[last_kept + 1 :]] = 0
    edges = weights.cumsum()
    return int(np.searchsorted(edges, roll * edges[-1], side="right"))


def _expect(function: Any, case: tuple[Any, Any, str], roll: float, right: int) -> None:
    logits, settings, why = case
    params = SamplingParams(**settings)
    with np.errstate(all="ignore"):
        found = attempt(function, logits.copy(), params, roll)
    if not isinstance(found, int | np.integer):
        raise Wrong(f"It gave {brief(found)}. Return a token id, as a whole number.")
    if found != right:
        name = ", ".join(f"{key}={value}" for key, value in settings.items()) or "the defaults"
        title = f"The roll lands on id {right}"
        raise Wrong(
            f"With logits {brief(logits)}, {name} and a roll of {roll:.3g}, it gave {found}, and "
            f"should give {right}. {why}",
            strips(logits, {name.replace(", ", "\n"): params}, round(roll, 3), title)
            if logits is not MANY
            else None,
        )


def _check_draw(function: Any) -> str:
    rolls = 0
    for case in CASES:
        chances = chances_of(case[0], SamplingParams(**case[1]))
        ends = chances.cumsum()
        for token, short_of_end in product(np.flatnonzero(chances), (0.95, 0.05)):
            _expect(function, case, float(ends[token] - short_of_end * chances[token]), int(token))
            rolls += 1
    why = "A token that was cut has no width, so not even a roll of 0 may land on it."
    _expect(function, (FOUR, {"top_k": 1}, why), 0.0, 1)
    why = "Rounding can leave the last edge short of 1. Scale the roll by that edge."
    for size in range(2, 12):
        _expect(function, (np.zeros(size, np.float32), {}, why), 1 - 2**-30, size - 1)
    return f"All {rolls} rolls landed where they should, and so did those at the very ends."


def _fit_draw(function: Any) -> dict[str, Any]:
    # A copy, because the log-probability is read from the same row afterwards.
    return {"sampler": partial(sample, draw=lambda row, *rest: int(function(row.copy(), *rest)))}


def safe_to_send(text: str, stops: Sequence[str]) -> str:
    if found := [text.index(stop) for stop in stops if stop in text]:
        return text[: min(found)]
    for start in range(len(text)):
        if any(stop.startswith(text[start:]) for stop in stops):
            return text[:start]
    return text


def _check_safe(function: Any) -> str:
    lessons = {
        "With no stop string in sight, all of the text is safe.": [("go", []), ("go", ["END"])],
        "Cut before the stop string that starts earliest.": [
            ("go ENDx", ["END"]),
            ("a.b;c", [";", "."]),
        ],
        "Hold back an ending that could grow into a stop string.": [
            ("go E", ["END"]),
            ("go EN", ["!", "END"]),
            ("go ENT", ["END"]),
        ],
        "Hold back the longest such ending.": [
            ("".join(letters), ["aab", "bba"])
            for length in range(5)
            for letters in product("ab", repeat=length)
        ],
    }
    count = sum(agrees(function, safe_to_send, cases, hint) for hint, cases in lessons.items())
    return f"It is right on {count} texts, and holds back no more than it must."


EXERCISES = [
    Exercise(
        name="draw_token",
        solution=draw_token,
        check=_check_draw,
        fit=_fit_draw,
        hints=(
            "Start from `weights = np.exp((logits - logits.max()) / params.temperature)`. They "
            "need not add up to 1, if you scale `top_p` and `roll` by their sum.",
            "`ranked = np.argsort(-weights)` lists the ids, likeliest first. To cut tokens, set "
            "their weights to 0. `weights[ranked].cumsum()` shows where top-p is reached.",
            "With `edges = weights.cumsum(dtype=np.float64)`, the token is "
            '`np.searchsorted(edges, roll * edges[-1], side="right")`.',
        ),
    ),
    Exercise(
        name="favourite_chance",
        solution=0.64,
        check=number(
            0.64,
            {
                16 / 30: "That is after temperature alone. What does top-p cut?",
                4 / 9: "A temperature of 0.5 squares the chances. Apply it first.",
                16 / 29: "Temperature comes before top-p. After it, how many tokens reach 0.8?",
                1: "The token that takes the total past top_p is kept.",
            },
            "Square the chances, scale them to add up to 1, cut, and scale again.",
            within=0.01,
        ),
        hints=("Halving the temperature doubles each logit, and so squares each weight.",),
        explanation="Squared, the weights are as 16, 9, 4 and 1. The first two hold 25 of 30, "
        "which passes 0.8, so the others are cut. That leaves the favourite 16 of 25.",
    ),
    Exercise(
        name="safe_to_send",
        solution=safe_to_send,
        check=_check_safe,
        hints=(
            "First look for whole stop strings, and cut at the least `text.index(stop)`.",
            "Otherwise try each `start` from 0 up: does any stop string start with `text[start:]`?",
        ),
    ),
]
