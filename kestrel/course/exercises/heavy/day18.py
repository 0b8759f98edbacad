"""A whole model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.exercises.heavy.day17 import close, random_tensor, require_tensor
from kestrel.kernels.reference import apply_rope


def _diagnosis(found: Tensor, x: Tensor, cos: Tensor, sin: Tensor) -> str:
    a, b = x.chunk(2, dim=-1)
    even, odd = x[..., 0::2], x[..., 1::2]
    neighbours = [even * cos - odd * sin, odd * cos + even * sin]
    new_a = a * cos - b * sin
    slips = [
        ("It turns the arrows the wrong way.", apply_rope(x, cos, -sin)),
        ("The new b needs the old a.", torch.cat([new_a, b * cos + new_a * sin], -1)),
        ("Pair i with i + head_dim / 2, not with i + 1.", torch.stack(neighbours, -1).flatten(-2)),
    ]
    causes = [cause for cause, result in slips if close(found, result)]
    return causes[0] if causes else "Return all the new a's, and then all the new b's."


def _check_rotate_pairs(function: Any) -> str:
    for heads, tokens, head_dim in [(1, 1, 2), (1, 1, 4), (1, 3, 4), (2, 3, 6), (12, 20, 64)]:
        x = random_tensor(tokens, heads, head_dim).transpose(0, 1)  # as the model has it
        angles = random_tensor(tokens, head_dim // 2, seed=1)
        case, cos, sin = f"For x of shape {list(x.shape)}", angles.cos(), angles.sin()
        found = attempt(function, x.clone(), cos.clone(), sin.clone())
        found, right = require_tensor(found, x.shape, f"{case}, it"), apply_rope(x, cos, sin)
        if not close(found, right):
            raise Wrong(
                f"{case}, with x = {brief(x.numpy().ravel())} and angles "
                f"{brief(angles.numpy().ravel())}, it gave {brief(found.numpy().ravel())}, not "
                f"{brief(right.numpy().ravel())}. {_diagnosis(found, x, cos, sin)}"
            )
    return "Every pair turns by its own angle, in every head."


def _as_kernel(rotate: Callable[[Tensor, Tensor, Tensor], Tensor]) -> dict[str, Any]:
    def rope(heads: np.ndarray, count: int, positions: np.ndarray, angles: np.ndarray) -> None:
        x = torch.from_numpy(heads)[:, :count].transpose(0, 1)  # a view: no copy
        x.copy_(rotate(x, *torch.from_numpy(angles[positions]).chunk(2, dim=-1)))

    return {"kernels.rope": rope}


EXERCISES = [
    Exercise(
        name="rotate_pairs",
        solution=apply_rope,
        check=_check_rotate_pairs,
        fit=_as_kernel,
        hints=(
            "`a, b = x.chunk(2, dim=-1)` gives the two halves, each [heads, tokens, head_dim / 2].",
            "`a * cos` repeats over the heads. Join the halves with `torch.cat([..., ...], -1)`.",
        ),
    ),
]
