"""A whole model."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.exercises.heavy import forward_checks
from kestrel.course.exercises.heavy.day17 import close, random_tensor, require_tensor
from kestrel.course.exercises.heavy.tiny_llama import (
    MODELS,
    Packed,
    StrictKernels,
    TinyCheckpoint,
    as_torch,
    described,
    run_answer,
)
from kestrel.kernels.reference import ReferenceKernels, apply_rope
from kestrel.model.config import ModelConfig
from kestrel.model.llama import Llama
from kestrel.model.weights import Layer, load_layer, load_weights

FIELDS = {
    "attention_norm": "the scales of input_layernorm",
    "qkv": "the rows of q_proj, then of k_proj, then of v_proj",
    "head_norm": "a row of q_norm for each query head, then a row of k_norm for each KV head",
    "output": "o_proj",
    "mlp_norm": "the scales of post_attention_layernorm",
    "gate_up": "the rows of gate_proj, then of up_proj",
    "down": "down_proj",
}


def _compare_field(name: str, found: Any, right: Any, kernels: StrictKernels) -> None:
    if right is None:
        if found is not None:
            raise Wrong(f"`{name}` should be None, because `config.head_norm` is False.")
        return
    if isinstance(right, Packed) and not isinstance(found, Packed):
        raise Wrong(f"`{name}` is {described(found)}. A matrix goes through `kernels.pack`.")
    if not isinstance(right, Packed) and not isinstance(found, kernels.kind):
        raise Wrong(f"`{name}` is {described(found)}. Scales go through `kernels.upload`.")
    found, right = as_torch(found), as_torch(right)
    if found.dtype != torch.float32 or not found.is_contiguous():
        raise Wrong(f"`{name}` must be float32, with its rows one after another in memory.")
    if not torch.equal(found, right):
        shapes = f"the shape {list(found.shape)}, not {list(right.shape)}"
        how = "other numbers than ours" if found.shape == right.shape else shapes
        raise Wrong(f"`{name}` has {how}. It holds {FIELDS[name]}, from this layer.")


def _layer_case(function: Any, config: ModelConfig, kernels: Any, index: int) -> None:
    checkpoint, ours = TinyCheckpoint(config), TinyCheckpoint(config)
    found, right = (
        run_answer(function, checkpoint, kernels, index),
        load_layer(ours, kernels, index),
    )
    if not isinstance(found, Layer):
        raise Wrong(f"it returned {described(found)}, not a `Layer`.")
    if odd := sorted(checkpoint.unread.keys() ^ ours.unread.keys()):
        did = "never took" if odd[0] in checkpoint.unread else "took another layer's tensor,"
        raise Wrong(f"it {did} {odd[0]}.")
    for name in FIELDS:
        _compare_field(name, getattr(found, name), getattr(right, name), kernels)


def _check_load_layer(function: Any) -> str:
    for (family, config, numpy), index in product(MODELS, (0, 1)):
        kernels = StrictKernels(numpy)
        try:
            _layer_case(function, config, kernels, index)
        except Wrong as wrong:
            raise Wrong(f"For layer {index} of {family} on {kernels.arrays}: {wrong}") from None
    return "Every tensor is in its place, for Llama and for Qwen3."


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
        name="load_layer",
        solution=load_layer,
        check=_check_load_layer,
        fit=lambda function: {"model.load_layer": function},
        ours=(load_weights,),
        hints=(
            "Write two small helpers first: one that takes a tensor of this layer by its short "
            "name, and one that uploads scales.",
            "`stack([a, b])` puts the rows of `b` under those of `a`. "
            "`to_float32(scales)` is what `upload` takes.",
            "`np.tile(scales, (n, 1))` repeats one row for each of n heads.",
        ),
    ),
    Exercise(
        name="rotate_pairs",
        solution=apply_rope,
        check=_check_rotate_pairs,
        fit=_as_kernel,
        ours=(ReferenceKernels.rope,),
        hints=(
            "`a, b = x.chunk(2, dim=-1)` gives the two halves, each [heads, tokens, head_dim / 2].",
            "`a * cos` repeats over the heads. Join the halves with `torch.cat([..., ...], -1)`.",
        ),
    ),
    Exercise(
        name="attention_half",
        solution=Llama.attention_half,
        check=forward_checks.check_attention_half,
        fit=lambda function: {"model.attention_half": function},
        hints=(
            "Follow the plan from the stream to attention. The first call also does the addition.",
            "Four kernels take the same view of `b.qkv`, cut into heads. `attention` needs such a "
            "view of `b.mixed` too.",
            "The queries and the keys come first in a row, so RoPE's `count` is the sum of their "
            "heads.",
        ),
    ),
    Exercise(
        name="mlp_half",
        solution=Llama.mlp_half,
        check=forward_checks.check_mlp_half,
        fit=lambda function: {"model.mlp_half": function},
        hints=(
            "There are three products, a norm and a SwiGLU. Choose each `out` by its width.",
            "`b.update` is used twice: the norm has added the first result before the second "
            "is written.",
        ),
    ),
    Exercise(
        name="forward_pass",
        solution=Llama.forward,
        check=forward_checks.check_forward_pass,
        fit=lambda function: {"model.forward": function},
        hints=(
            "Start with one sequence: embed, run both halves of each layer, then the final norm "
            "and the head. What is pending before layer 0? And after the last layer?",
            "In the last layer, narrow between the two halves. There, only `residual` and `mixed` "
            "hold anything that is still needed.",
            "With no rows wanted, return `model.logits[:0]` as soon as all the KV is written.",
        ),
    ),
]
