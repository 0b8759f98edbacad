"""Tokens and attention."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kestrel.course.checking.borrowing import borrowed
from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.display.picture import Picture
from kestrel.course.figures.day17 import patterns
from kestrel.lessons.decoding.attention import attention, attention_weights


def random_tensor(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def require_tensor(found: Any, shape: tuple[int, ...], what: str) -> Tensor:
    if not isinstance(found, Tensor):
        raise Wrong(f"{what} should be a torch tensor, and is {brief(found)}.")
    if found.shape != shape or found.dtype != torch.float32:
        raise Wrong(
            f"{what} should be torch.float32 of shape {list(shape)}, and is {found.dtype} of "
            f"shape {list(found.shape)}."
        )
    return found


def close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, atol=1e-4)


def causal_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    _, tokens, head_dim = queries.shape
    scores = queries @ keys.mT / head_dim**0.5
    future = torch.arange(tokens) > torch.arange(tokens)[:, None]
    return scores.masked_fill(future, -torch.inf).softmax(dim=-1) @ values


def _diagnosis(found: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> str:
    """Name the slip that would give this result."""
    if found.isnan().any():
        return "It has NaN in it. Is a whole row masked? A token may look at itself."
    root = queries.shape[-1] ** 0.5
    scores = queries @ keys.mT / root
    future = torch.ones_like(scores).triu(1) > 0
    masked = scores.masked_fill(future, -torch.inf)
    slips = {
        "Tokens can see the future: there is no mask.": scores.softmax(-1),
        "The mask hides the past. Turn it round.": (
            scores.masked_fill(future.mT, -torch.inf).softmax(-1)
        ),
        "A score of 0 still gets a weight. Mask with -inf.": (scores * ~future).softmax(-1),
        "Mask before the softmax, so that each row adds up to one.": scores.softmax(-1) * ~future,
        "Divide the scores by the square root of head_dim.": (masked * root).softmax(-1),
        "Divide by the square root of head_dim, not by head_dim.": (masked / root).softmax(-1),
        "The softmax runs along each row, over the keys: dim=-1.": masked.softmax(-2),
    }
    causes = [cause for cause, weights in slips.items() if close(found, weights @ values)]
    return causes[0] if causes else "Try the four tokens of the worked example, a step at a time."


def _check_attention(function: Any) -> str:
    if borrowed(function, [F.scaled_dot_product_attention]):
        raise Wrong(
            "`scaled_dot_product_attention` does the whole job. Write the formula yourself."
        )
    for shape, scale in [((1, 2, 4), 1), ((1, 3, 4), 1), ((2, 5, 8), 1), ((9, 20, 64), 1),
                         ((1, 1, 4), 1), ((2, 5, 8), 200)]:  # fmt: skip
        queries, keys, values = random_tensor(3, *shape)
        queries, case = queries * scale, f"For [heads, tokens, head_dim] = {list(shape)}"
        found = attempt(function, queries.clone(), keys.clone(), values.clone())
        found = require_tensor(found, shape, f"{case}, the result")
        if close(found, F.scaled_dot_product_attention(queries, keys, values, is_causal=True)):
            continue
        if scale > 1:
            raise Wrong(f"{case}, large scores break it. Use -inf and the tensor's own softmax.")
        raise Wrong(f"{case}, it is not PyTorch's. {_diagnosis(found, queries, keys, values)}")
    return "It equals PyTorch's own, with one head or nine, and with very large scores."


def look_one_back(tokens: int) -> tuple[Tensor, Tensor]:
    keys = torch.eye(tokens, 64)  # token i can be found by a 1 in place i
    queries = 100 * keys.roll(-1, dims=1)  # and asks, loudly, for place i - 1
    return queries, keys


def _check_look_one_back(function: Any) -> tuple[str, Picture]:
    for tokens in (2, 3, 64, 8):
        pair = attempt(function, tokens)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise Wrong(f"Return the queries and the keys, not {brief(pair)}.")
        queries, keys = (
            require_tensor(x, (tokens, 64), f"For {tokens} tokens, each") for x in pair
        )
        weights, names = attention_weights(queries, keys), [str(i) for i in range(tokens)]
        for i in range(1, tokens):
            if not weights[i, i - 1] >= 0.99:
                why = "Which key is most like its query?"
                if weights[i, i - 1] > weights[i, torch.arange(tokens) != i - 1].max():
                    why = "That is the largest, so widen the gap between the scores."
                raise Wrong(
                    f"With {tokens} tokens, token {i} gives token {i - 1} a weight of "
                    f"{weights[i, i - 1]:.3f}. {why}",
                    patterns("Your head", names, {"": weights}) if tokens <= 8 else None,
                )
    return "Each token looks one place back.", patterns("Your head", names, {"": weights})


EXERCISES = [
    Exercise(
        name="causal_attention",
        solution=causal_attention,
        check=_check_attention,
        ours=(attention, attention_weights),
        hints=(
            "The scores come from `queries @ keys.mT`, which is [heads, tokens, tokens]: a row for "
            "each query.",
            "With `p = torch.arange(queries.shape[1])`, `future = p > p[:, None]` is True above "
            "the diagonal.",
            "`scores.masked_fill(future, -torch.inf).softmax(dim=-1)` gives the weights.",
        ),
    ),
    Exercise(
        name="look_one_back",
        solution=look_one_back,
        check=_check_look_one_back,
        hints=(
            "Give each token a key of its own: `torch.eye(tokens, 64)` has a 1 at [i, i].",
            "Token i's query should be token i - 1's key, times a large number.",
        ),
    ),
]
