"""The cost of a step."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief, number
from kestrel.engine.padding import pad_to_graph
from kestrel.kernels.interface import Span

SIZES, SPARE = [1, 2, 4, 8], 99


def _decoding(count: int) -> list[Span]:
    return [Span([10 + row], 5 + row, [row], True) for row in range(count)]


def _check_pad(function: Any) -> str:
    for sizes, count in [*((SIZES, count) for count in range(1, 9)), ([3, 6], 1), ([3, 6], 5)]:
        spans, size = _decoding(count), min(size for size in sizes if size >= count)
        spare = SPARE + count
        padded = attempt(function, list(spans), list(sizes), spare)
        said = f"For {count} decoding, with graphs of {sizes},"
        if not isinstance(padded, list) or not all(isinstance(span, Span) for span in padded):
            raise Wrong(f"{said} it gave {brief(padded)}. Return a list of spans.")
        if len(padded) != size:
            raise Wrong(f"{said} it gave {len(padded)} rows. The smallest that fits has {size}.")
        if padded[:count] != spans:
            raise Wrong(f"{said} the real rows moved. The sampler expects them first, in order.")
        for span in padded[count:]:
            if list(span.block_table) != [spare]:
                raise Wrong(
                    f"{said} a padding row has the blocks {span.block_table}. It will write KV "
                    "there, so give it only the spare block."
                )
            if (list(span.token_ids), span.start) != ([0], 0):
                raise Wrong(f"{said} the padding is {span}. Make it token 0, at position 0.")
            if not span.wants_logits:
                raise Wrong(f"{said} the padding wants no logits. In a graph, every row has them.")
    unfit = {
        "a span of 3 tokens, whose shapes no graph has": [Span([1, 2, 3], 0, [7], True)],
        "a span of 2 tokens, whose shapes no graph has": [Span([1, 2], 4, [7], True)],
        "a span of 1 token that wants no logits": [Span([1], 0, [7], False)],
        "more rows than the largest graph": _decoding(9),
    }
    for (what, extra), (before, after) in product(unfit.items(), [(0, 0), (1, 0), (0, 1), (1, 1)]):
        spans = _decoding(before) + extra + _decoding(after)
        if attempt(function, spans, list(SIZES), SPARE) is not None:
            raise Wrong(
                f"A step of {len(spans)} has {what}. Return None, and it will run without a graph."
            )
    if attempt(function, _decoding(7), [3, 6], SPARE) is not None:
        raise Wrong("A step has 7 rows, and the graphs have 3 and 6. Return None.")
    return "It takes the smallest graph that fits, pads into the spare block, or gives None."


def _padding(steps: Mapping[int, int], sizes: Sequence[int]) -> int:
    return sum(n * (min(s for s in sizes if s >= rows) - rows) for rows, n in steps.items())


def best_graph_sizes(steps: dict[int, int], count: int) -> list[int]:
    *smaller, largest = sorted(steps)
    choices = [[*some, largest] for some in combinations(smaller, min(count - 1, len(smaller)))]
    return min(choices, key=lambda sizes: _padding(steps, sizes))


def _check_sizes(function: Any) -> str:
    random = np.random.default_rng(0)
    cases = [({3: 5}, 1), ({1: 9, 4: 1}, 1), ({4: 1, 1: 9}, 1), ({3: 5}, 2), ({2: 1, 5: 3}, 4)]
    cases += [({1: 1, 2: 9, 4: 1}, 2), ({1: 5, 7: 9, 8: 6}, 2), ({9: 2, 2: 7, 12: 1, 5: 4}, 3)]
    cases += [(dict(enumerate(random.integers(1, 99, 12).tolist(), 1)), n) for n in (2, 3, 4)]
    for steps, count in cases:
        sizes = attempt(function, dict(steps), count)
        said = f"For {steps} and {count} graph{'s' * (count > 1)}, it gave {brief(sizes)}"
        if not isinstance(sizes, list | tuple) or not 0 < len(sizes) <= count:
            raise Wrong(f"{said}. Return a list of at most {count} sizes.")
        if max(sizes) < max(steps):
            raise Wrong(f"{said}, but a step of {max(steps)} rows needs a graph too.")
        found, least = _padding(steps, sizes), _padding(steps, best_graph_sizes(steps, count))
        if found > least:
            raise Wrong(f"{said}, which adds {found} rows of padding. {least} is possible.")
    return f"No choice pads less, on any of {len(cases)} workloads."


EXERCISES = [
    Exercise(
        name="pad_to_graph",
        solution=pad_to_graph,
        check=_check_pad,
        hints=(
            "A graph will do only if every span has one token and `wants_logits`, and some size "
            "is at least `len(spans)`.",
            "A row of padding is `Span([0], 0, [spare_block], True)`.",
        ),
    ),
    Exercise(
        name="launch_bound_rate",
        solution=196,
        check=number(
            196,
            {
                1000 / 6.3: "The card works while the CPU launches, so the times overlap.",
                1000 / 1.2: "That is the card's limit. Can the CPU feed it that fast?",
            },
            "Work out the CPU's time for a step, and the card's. The slower sets the pace.",
            within=0.02,
        ),
        hints=("There are $28 \\times 12 + 4$ launches.",),
        explanation="340 launches take 5.1 ms, and the card needs only 1.2 ms, at the same time. "
        "With a graph the limit would be the card's: 833 tokens a second.",
    ),
    Exercise(
        name="best_graph_sizes",
        solution=best_graph_sizes,
        check=_check_sizes,
        hints=(
            "The largest batch needs a graph, and a size that never occurs is never the best.",
            "There are few enough choices to try them all: `from itertools import combinations`.",
        ),
    ),
]
