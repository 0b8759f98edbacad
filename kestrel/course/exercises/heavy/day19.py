"""The KV cache."""

from typing import Any

import torch

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.exercises.heavy.day17 import random_tensor, require_tensor
from kestrel.lessons.decoding.contiguous import ContiguousCache

LAYERS, KV_HEADS, CAPACITY, HEAD_DIM = 2, 3, 8, 4


def _check_cache(make: Any) -> str:
    cache = attempt(make, LAYERS, KV_HEADS, CAPACITY, HEAD_DIM)
    everything = random_tensor(LAYERS, 2, KV_HEADS, CAPACITY, HEAD_DIM)
    kept: dict[tuple[int, str], torch.Tensor] = {}  # so that no address is handed out twice
    for start, end in [(0, 2), (2, 3), (3, 4), (4, 7), (7, 8)]:
        for layer in range(LAYERS):
            call = f"After store(layer={layer}, start={start}) of {end - start} token(s)"
            pair = attempt(cache.store, layer, start, *everything[layer, :, :, start:end].clone())
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise Wrong(f"{call}, it gave {brief(pair)}. Return the keys and the values.")
            for name, found, right in zip(("keys", "values"), pair, everything[layer], strict=True):
                what = f"{call}, the {name} of positions 0 to {end - 1}"
                if not torch.equal(
                    require_tensor(found, right[:, :end].shape, what), right[:, :end]
                ):
                    raise Wrong(
                        f"{what} are not those that were stored. Each layer needs room of its own, "
                        "for keys and for values, and writing begins at `start`."
                    )
                if kept.setdefault((layer, name), found).data_ptr() != found.data_ptr():
                    raise Wrong(
                        f"{what} are right, but they have moved: every step would copy the whole "
                        "cache. Make the room once, and return slices of it."
                    )
    try:
        cache.store(0, CAPACITY, *everything[0, :, :, :1])
    except ValueError:
        return "It keeps each layer's KV in place, and knows when it is full."
    raise Wrong(
        f"A cache of {CAPACITY} tokens took a token at position {CAPACITY} without a word. A slice "
        "past a tensor's end is empty, so the token was lost. Raise ValueError."
    )


EXERCISES = [
    Exercise(
        name="MyContiguousCache",
        solution=ContiguousCache,
        check=_check_cache,
        hints=(
            "Make two tensors with `torch.empty(layers, kv_heads, capacity, head_dim)`.",
            "With `end = start + keys.shape[1]`, write to `[layer, :, start:end]`, and return "
            "`[layer, :, :end]`.",
        ),
    ),
]
