"""The checks of day 21's batch builder, and of the two functions that lead up to it."""

import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.course.checking.borrowing import borrowed
from kestrel.course.checking.exercise import Wrong, attempt, brief
from kestrel.kernels.interface import Batch, Span, make_batch, pad_tables, span_slots

MEANINGS = {
    "token_ids": "The spans' tokens lie end to end, in the order given.",
    "positions": "A span's positions count up from its own `start`.",
    "slots": "Each span finds its slots through its own table.",
    "starts": "It has each span's first row, and then the number of rows in all.",
    "block_tables": "Each row is a span's whole table, and then zeros.",
    "logit_rows": "It has the last row of each span that wants logits, and no other.",
    "singles": "Count only the one-token spans before the first longer span.",
    "longest": "It is the most new tokens that one span has.",
}


def _steps() -> Iterator[tuple[list[Span], int]]:
    """Spans and a block size, the simplest first."""
    first, later = Span([11], 0, [3], True), Span([12], 5, [7, 2], True)
    prompt, piece = Span([13, 14, 15], 0, [5], True), Span([16, 17, 18], 3, [6, 1, 4], False)
    for spans in ([first], [later], [prompt], [piece], [first, later], [later, prompt, first]):
        yield spans, 4
    chance = random.Random(21)
    for _ in range(60):
        size, blocks, spans = chance.choice([1, 3, 4, 16]), chance.sample(range(40_000), 400), []
        for _ in range(chance.randint(1, 5)):
            start, count = chance.randrange(40), chance.choice([1, 1, 2, 7, 20])
            table = [blocks.pop() for _ in range(cdiv(start + count, size) + chance.randrange(2))]
            spans.append(Span(chance.sample(range(99_000), count), start, table, start % 3 > 0))
        yield spans, size


def _describe(spans: list[Span]) -> str:
    fields = [(s.token_ids, s.start, s.block_table, s.wants_logits) for s in spans]
    return "For " + ", ".join(f"Span({', '.join(map(brief, each))})" for each in fields)


def _call(function: Any, given: Any, *rest: int) -> Any:
    found = attempt(function, theirs := copy.deepcopy(given), *rest)
    if theirs != given:
        raise Wrong("It changed a span's own lists, which belong to a request. Make new ones.")
    return found


def _require_int32(name: str, array: Any) -> None:
    if not isinstance(array, np.ndarray) or array.dtype != np.int32:
        kind = getattr(array, "dtype", type(array).__name__)
        raise Wrong(f"{name} must be a NumPy array of int32, even when it is empty, not {kind}.")
    if not array.flags.c_contiguous:
        raise Wrong(f"{name} must be contiguous, and not a view with gaps. Copy it.")


def _refuse(function: Any, *ours: Any) -> None:
    if function is not make_batch and (used := borrowed(function, ours)):
        raise Wrong(f"It is right because Kestrel's `{used}` does the work. Use your own.")


def check_slots(function: Any) -> str:
    cases = [(span, size) for spans, size in _steps() for span in spans]
    for span, size in cases:
        found, right = _call(function, span, size), span_slots(span, size)
        if not np.array_equal(found, right):
            raise Wrong(
                f"{_describe([span])} in blocks of {size}, it gave {brief(found)}, and should give "
                f"{brief(right)}. Positions count from `start`, and each one picks its own block."
            )
    _refuse(function, make_batch)
    return f"It is right for {len(cases)} spans, some of which cross from block to block."


def check_tables(function: Any) -> str:
    for spans, _ in (steps := list(_steps())):
        _require_int32("The result", found := _call(function, spans))
        if not np.array_equal(found, right := pad_tables(spans)):
            raise Wrong(
                f"{_describe(spans)}, it gave {brief(found.tolist())}, and should give "
                f"{brief(right.tolist())}. {MEANINGS['block_tables']}"
            )
    _refuse(function, make_batch)
    return f"It is right for {len(steps)} steps."


def check_batch(function: Any) -> str:
    for spans, size in (steps := list(_steps())):
        batch, ours = _call(function, spans, size), make_batch(spans, size)
        if not isinstance(batch, Batch):
            raise Wrong(f"Return a Batch, not {brief(batch)}.")
        for name, meaning in MEANINGS.items():
            found, right = getattr(batch, name), getattr(ours, name)
            if isinstance(right, np.ndarray):
                _require_int32(f"`{name}`", found)
            elif not isinstance(found, int):
                raise Wrong(f"`{name}` must be a Python int, not {type(found).__name__}.")
            if not np.array_equal(found, right):
                raise Wrong(
                    f"{_describe(spans)} in blocks of {size}, `{name}` is {brief(found)}, and "
                    f"should be {brief(right)}. {meaning}"
                )
    _refuse(function, span_slots, pad_tables)
    return f"All eight fields are right in {len(steps)} steps, with prompts and replies mixed."
