"""The KV cache."""

from typing import Any

import torch

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.exercises.heavy.day17 import random_tensor, require_tensor
from kestrel.course.exercises.heavy.generate_checks import check_generate_cached
from kestrel.lessons.decoding.cached import generate_cached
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
    _check_full(cache, CAPACITY, 1)
    small = attempt(make, LAYERS, KV_HEADS, 3, HEAD_DIM)
    attempt(small.store, 0, 0, *everything[0, :, :, :2].clone())
    _check_full(small, 2, 2)
    return "It keeps each layer's KV in place, and knows when it is full."


def _check_full(cache: Any, start: int, count: int) -> None:
    case = f"A cache of {start + count - 1} tokens was given {count} from position {start}"
    try:
        cache.store(0, start, *random_tensor(2, KV_HEADS, count, HEAD_DIM))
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
