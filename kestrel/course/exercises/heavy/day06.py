"""Find the bottleneck."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.figures.miss_map import miss_map
from kestrel.lessons.locality.blur import blur_arrays, tuned_blur
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.locality.tracing import trace

SMALL_CACHE = Level("L1", 8 << 10, ways=4)


MOST_ACCESSES, MOST_MISSES = 50_000, 1200
FEWEST_PER_PIXEL = 4  # read the image, store a working value, read it back, write the result


def _check_blur(function: Any) -> str:
    for height, width, size in [(1, 3, 1), (2, 2, 2), (3, 2, 2), (4, 7, 3), (3, 3, 1), (64, 64, 9)]:
        image, scratch, out, _ = blur_arrays(height, width, size)
        right = sliding_window_view(image, (size, size)).sum(axis=(2, 3))
        said = f"On an image of {height} x {width}, with size {size},"
        try:  # in Python, where a stray index is an error and cannot damage memory
            accesses = trace(function, image, scratch, out, size)
        except IndexError as error:
            shapes = "`scratch` is as large as `image`. `out` has size - 1 fewer rows and columns."
            raise Wrong(f"{said} {error}. {shapes}") from error
        if not np.array_equal(out, right):
            i, j = np.argwhere(out != right)[0]
            raise Wrong(
                f"{said} out[{i}, {j}] is {out[i, j]:g}, not {right[i, j]:g}. Check which pixel "
                "enters and which leaves, and that totals start at zero: `scratch` does not."
            )
    counts = simulate(accesses, [SMALL_CACHE])["L1"]
    score = f"{counts.accesses:,} accesses and {counts.misses:,} misses"
    if counts.accesses > MOST_ACCESSES:
        raise Wrong(f"Right sums, in {score}. Algorithm first: {MOST_ACCESSES:,} accesses at most.")
    if counts.accesses < FEWEST_PER_PIXEL * out.size:
        raise Wrong(
            "Right sums, but the working values are in an array or list of your own, where the "
            "check cannot count them. Keep them in `scratch`."
        )
    if counts.misses > MOST_MISSES:
        advice = f"Now the layout: {MOST_MISSES:,} misses at most. Does a loop go down a column?"
        raise Wrong(f"Right sums, in {score}. {advice}", miss_map(accesses, SMALL_CACHE))
    return f"{score}. The image and the result alone take 452 lines."


EXERCISES = [
    Exercise(
        name="tuned_blur",
        solution=tuned_blur,
        check=_check_blur,
        hints=(
            "Going down one column needs one running total. Going down all of them together needs "
            "a row of totals, and reads the image a row at a time.",
            "Use `scratch[0]` for the totals. For each row of `out`: add the image row that "
            "enters, `slide` along the totals, and subtract the image row that leaves.",
        ),
    ),
]
