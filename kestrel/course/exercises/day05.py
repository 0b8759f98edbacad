"""Threads and pages."""

from itertools import combinations
from typing import Any

import numpy as np

from kestrel.base.rounding import round_up
from kestrel.course.checking.exercise import Exercise, Wrong, attempt, call_text, number
from kestrel.lessons.locality.lines import addresses_of


def padded_counters(threads: int, counters: int, line: int) -> np.ndarray:
    per_line = line // 8
    width = round_up(counters, per_line)
    memory = np.zeros(threads * width + per_line, np.int64)
    skip = -memory.ctypes.data % line // 8  # to the start of the next line
    return memory[skip : skip + threads * width].reshape(threads, width)[:, :counters]


def _check_one(said: str, rows: Any, shape: tuple[int, int], line: int) -> None:
    if not isinstance(rows, np.ndarray) or (rows.shape, rows.dtype) != (shape, np.int64):
        raise Wrong(f"{said} should give an int64 array of shape {shape}. Slice the padding off.")
    if rows.any():
        raise Wrong(f"{said} gave counters that do not start at zero.")
    addresses = addresses_of(rows, rows.ctypes.data)
    if not rows.flags.writeable or len(set(addresses[0])) < shape[1]:
        raise Wrong(f"{said}: each counter needs 8 bytes of its own, which a thread can write.")
    lines = [set(row) for row in addresses // line]
    for a, b in combinations(range(len(rows)), 2):
        if lines[a] & lines[b]:
            near = rows.strides[0] < round_up(8 * shape[1], line)
            cause = "Round each row up to whole lines." if near else "Start on a line's edge."
            raise Wrong(
                f"{said}: rows {a} and {b} share a line. They are {rows.strides[0]} bytes apart, "
                f"and row 0 starts {rows.ctypes.data % line} bytes into a line. {cause}"
            )
    if abs(rows.strides[0]) > 8 * shape[1] + 2 * line:
        raise Wrong(f"{said} puts rows {rows.strides[0]:,} bytes apart. Less padding will do.")


def _check_counters(function: Any) -> str:
    # Every array is kept, so that each lies somewhere new and none passes by a lucky address.
    kept = []
    for case in [(2, 2, 64), (2, 2, 128), (3, 9, 64), (2, 8, 64), (4, 16, 128), (2, 512, 4096)]:
        for _ in range(16):
            kept.append(attempt(function, *case))
            _check_one(call_text(function, case), kept[-1], case[:2], case[2])
    return f"In {len(kept)} arrays, at their real addresses, no two threads share a line."


EXERCISES = [
    Exercise(
        name="padded_counters",
        solution=padded_counters,
        check=_check_counters,
        hints=(
            "Make the rows wider than they need be, and return `wide[:, :counters]`.",
            "A row's width in memory must be a whole number of lines: `line // 8` counters each.",
            "Make a flat array one line too long, and slice it from a line's edge. The skip is in "
            "bytes, and an index counts elements of 8 bytes. Then `reshape`.",
        ),
    ),
    Exercise(
        name="huge_pages_for_weights",
        solution=129,
        check=number(
            129,
            {
                128: "A little is left over, and it needs a page too.",
                135: "A huge page is 2 MiB, which is 2,097,152 bytes.",
                65_918: "That is the number of 4 KiB pages.",
            },
            "Divide the bytes by 2 MiB, and round up.",
        ),
        hints=("2 MiB is `2 << 20` bytes.",),
        explanation="129, which fit in a TLB of 2,048 entries many times over. Small pages would "
        "need 65,918 entries, so every token would look up every one of them again.",
    ),
]
