"""Paged attention."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from kestrel.course.checking.exercise import Exercise, Heavy, agrees, number


def window_blocks(table: Sequence[int], position: int, window: int, size: int) -> list[int]:
    first = max(0, position - window + 1)
    return list(table[first // size : position // size + 1])


def _check_window(function: Any) -> str:
    table = [7, 2, 9, 4, 0]
    lessons = {
        "The window ends with the block that holds `position`.": [(2, 1), (4, 1), (3, 2)],
        "The window includes `position`, so it starts at position - window + 1.": [(7, 4), (8, 2)],
        "A window cannot start before position 0.": [(1, 3), (5, 99)],
        "Find the first and last positions, and then their blocks.": [*product(range(20), (3, 8))],
    }
    count = sum(
        agrees(function, window_blocks, [(table, *case, 4) for case in cases], hint)
        for hint, cases in lessons.items()
    )
    return f"It is right for {count} windows."


EXERCISES = [
    Heavy("day21", "paged_attention"),
    Exercise(
        name="key_offset",
        solution=39552,
        check=number(
            39552,
            {
                19776: "That counts numbers. Each takes two bytes.",
                19072: "Head 0's ten blocks come first.",
                25216: "Position 37 is in the sequence's block 2. Which block of the pool is that?",
            },
            "Find the pool's block and the offset in it, then count the keys that come before.",
        ),
        hints=("One key is 128 bytes, one block of one head 16 keys, and one head 10 blocks.",),
        explanation="37 // 16 is 2, so the block is 9, and the offset is 5. Before that key come "
        "(1 x 10 + 9) x 16 + 5 = 309 others, of 128 bytes each.",
    ),
    Exercise(
        name="window_blocks",
        solution=window_blocks,
        check=_check_window,
        hints=("The first position seen is `max(0, position - window + 1)`. Slice the table.",),
    ),
]
