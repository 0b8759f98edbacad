"""Tiling."""

from typing import Any

import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.day07 import require_no_copy, traced_product
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.loops.tiling import tiled_product

SMALL = Level("small", 512, ways=32, line=16)  # 32 lines of 4 floats: a tile of 8 takes half


def _check_tiled(product: Any) -> str:
    for shape, tile in [((1, 1, 1), 1), ((2, 2, 2), 2), ((4, 4, 4), 2)]:
        traced_product(product, shape, tile, advice="Each step must be taken exactly once.")
    for shape, tile in [((3, 3, 3), 2), ((2, 2, 2), 8), ((5, 7, 3), 2), ((3, 5, 10), 4)]:
        try:
            traced_product(product, shape, tile, advice="")
        except Wrong as wrong:
            raise Wrong(f"{wrong}\nThe last tile in each direction stops at the edge.") from wrong
    n, tile = 24, 8
    accesses = traced_product(product, (n, n, n), tile, advice="")
    misses, untiled = simulate(accesses, [SMALL])[SMALL.name].misses, n**3 // 4
    said = (
        f"At {n} x {n}, with tiles of {tile} and a cache of 32 lines of 4 floats, it misses "
        f"{misses:,} times. Without tiles, b alone would miss {untiled:,} times."
    )
    if misses > untiled // 2:
        raise Wrong(
            f"The answer is right. {said} Put all the loops that choose a tile outside all the "
            "loops that walk across it."
        )
    require_no_copy(accesses)
    small, large = (traced_product(product, (9, 9, 9), t, advice="") for t in (3, 6))
    if np.array_equal(small, large):
        raise Wrong("It takes the same steps with tiles of 3 and of 6. Use the argument `tile`.")
    return f"It is right at ragged sizes. {said}"


EXERCISES = [
    Exercise(
        name="tiled_matrix_product",
        solution=tiled_product,
        check=_check_tiled,
        hints=(
            "Six loops. The outer three are like `for i0 in range(0, rows, tile)`.",
            "The inner three are yesterday's, each like `range(i0, min(i0 + tile, rows))`.",
        ),
    ),
]
