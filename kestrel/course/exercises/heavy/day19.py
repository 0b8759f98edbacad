"""The KV cache."""

from typing import Any

import torch

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.exercises.heavy.day17 import random_tensor, require_tensor
from kestrel.course.exercises.heavy.generate_checks import check_generate_cached
from kestrel.lessons.decoding.cached import generate_cached
from kestrel.lessons.decoding.contiguous import ContiguousCache

LAYERS, KV_HEADS, CAPACITY, HEAD_DIM = 2, 3, 8, 4
CACHES = [  # the sizes, and the (start, end) of each store
    ((LAYERS, KV_HEADS, CAPACITY, HEAD_DIM), [(0, 2), (2, 3), (3, 4), (4, 7), (7, 8)]),
    ((3, 2, 11, 5), [(0, 9), (4, 6), (6, 10)]),
]


def _check_cache(make: Any) -> str:
    for sizes, stretches in CACHES:
        cache, (_, kv_heads, capacity, head_dim) = attempt(make, *sizes), sizes
        try:
            _check_stores(cache, sizes, stretches)
        except Wrong as wrong:
            raise Wrong(f"With (layers, kv_heads, capacity, head_dim) = {sizes}: {wrong}") from None
        start = stretches[-1][1]
        _check_full(cache, start, random_tensor(2, kv_heads, capacity + 1 - start, head_dim))
    return "It keeps each layer's KV in place, and knows when it is full."


def _check_stores(cache: Any, sizes: tuple[int, ...], stretches: list[tuple[int, int]]) -> None:
    layers, *shape = sizes
    everything = torch.empty(layers, 2, *shape)
    kept: dict[tuple[int, str], torch.Tensor] = {}  # so that no address is handed out twice
    for start, end in stretches:
        new = everything[:, :, :, start:end]
        new.copy_(random_tensor(*new.shape, seed=start))
        for layer in range(layers):
            call = f"After store(layer={layer}, start={start}) of {end - start} token(s)"
            pair = attempt(cache.store, layer, start, *new[layer].clone())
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


def _check_full(cache: Any, start: int, kv: torch.Tensor) -> None:
    count = kv.shape[2]
    case = f"A cache of {start + count - 1} tokens was given {count} from position {start}"
    try:
        cache.store(0, start, *kv)
    except ValueError:
        return
    except (RuntimeError, IndexError) as error:
        raise Wrong(f"{case}, and raised {type(error).__name__}. Raise ValueError.") from error
    raise Wrong(
        f"{case}, and raised nothing. A slice stops at a tensor's end, so if there was no room, "
        "the token was lost. Raise ValueError."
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
    Exercise(
        name="generate_cached",
        solution=generate_cached,
        check=check_generate_cached,
        hints=(
            "What must last from one step to the next? The cache, the text, and one number.",
            "Prefill and decode need no separate code. Each step takes the tokens that have no KV "
            "yet, up to `model.max_tokens` of them.",
            "Choose a token only after a step whose span wants logits.",
        ),
    ),
]
