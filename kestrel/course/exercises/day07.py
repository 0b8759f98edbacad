"""Interchange."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number


def legal_orders(loops: str, distances: Sequence[Sequence[int]]) -> list[str]:
    def keeps(order: Sequence[str], distance: Sequence[int]) -> bool:
        reordered = [distance[loops.index(loop)] for loop in order]
        return reordered >= [0] * len(loops)  # lists compare at their first difference

    return [
        "".join(order)
        for order in permutations(loops)
        if all(keeps(order, distance) for distance in distances)
    ]


def _check_legal(function: Any) -> str:
    cases: list[tuple[str, list[tuple[int, ...]], str]] = [
        ("ij", [], "With no dependence, every order is legal."),
        ("ij", [(0, 0)], "A distance of all zeros is within one step, and forbids nothing."),
        ("ij", [(0, 1)], "Skip the zeros at the front."),
        ("ij", [(1, -1)], "Only the first entry that is not zero matters."),
        ("ij", [(1, 0), (2, -3)], "Every distance must stay positive."),
        ("ijk", [(0, 0, 1)], "Skip the zeros at the front."),
        ("ijk", [(1, -1, 0)], "In the order 'jki', (i, j, k) becomes (j, k, i)."),
        ("ijk", [(0, 1, -1), (1, 0, -1)], "Every distance must stay positive."),
        ("xy", [(1, -1)], "The loops may have any names."),
        ("nkji", [(0, 2, -1, 0), (1, 0, 0, -2)], "There may be any number of loops."),
    ]
    for loops, distances, advice in cases:
        found, right = attempt(function, loops, list(distances)), legal_orders(loops, distances)
        if not isinstance(found, list | tuple | set) or sorted(found) != sorted(right):
            said = f"For {loops!r} with the distances {distances} it gave {brief(found)}"
            raise Wrong(f"{said}, and should give {right}. {advice}")
    return f"Right on all {len(cases)} loop nests. A compiler applies the same test."


EXERCISES = [
    Heavy("day07", "best_order_product", needs=""),
    Exercise(
        name="weight_product_misses",
        solution=1.0625,
        check=number(
            1.0625,
            {
                0.125: "That would be two walks along rows. In w[j, k], j is the first index.",
                1: "That is w's share. What does c do as j runs?",
                2: "Only one matrix is walked down a column.",
            },
            "Decide for each of c, a and w whether it stays, walks along, or walks down.",
            within=0.004,
        ),
        hints=("Staying costs 0, a walk along a row 1/16, and a walk down a column 1.",),
        explanation="`a` stays, `c` walks along a row, and `w` walks down a column. With `k` "
        "innermost, both `a` and `w` walk along, for 1/8. The best order belongs to the layout.",
    ),
    Exercise(
        name="legal_orders",
        solution=legal_orders,
        check=_check_legal,
        hints=(
            "After `import itertools`, `itertools.permutations(loops)` gives every order.",
            "For an order, the distance becomes `[distance[loops.index(loop)] for loop in order]`.",
            "Drop the zeros. What is left must be empty, or start with a positive number.",
        ),
    ),
]
