from dataclasses import replace

import torch

from kestrel.course.exercises.day18 import count_weights
from kestrel.kernels.reference import apply_rope


def neighbours(x, cos, sin):
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack([a * cos - b * sin, b * cos + a * sin], dim=-1).flatten(-2)


def overwrites(x, cos, sin):
    a, b = x.chunk(2, dim=-1)
    a = a * cos - b * sin
    return torch.cat([a, b * cos + a * sin], dim=-1)


MISTAKES = {
    "rotate_pairs": [
        (neighbours, "not with i + 1"),
        (overwrites, "the old a"),
        (lambda x, cos, sin: apply_rope(x, cos, -sin), "the wrong way"),
        (lambda x, cos, sin: apply_rope(x, cos, sin).numpy(), "a torch tensor"),
    ],
    "tokens_per_turn": [(316.2, "one radian")],
    "count_weights": [
        (lambda c: count_weights(c) - c.hidden_size, "the final norm"),
        (lambda c: count_weights(replace(c, num_kv_heads=c.num_heads)), "the KV heads"),
        (lambda c: count_weights(replace(c, tied=True)), "a second table"),
    ],
}
