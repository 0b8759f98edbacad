"""Project 2's bench: check an order of work for heat flow, and count what it costs."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numba
import numpy as np

from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.lines import LINE
from kestrel.lessons.locality.simulator import simulate

ROWS, COLUMNS, STEPS = 128, 1024, 32
LEVELS = Level("L1", 8 << 10, ways=4), Level("L2", 128 << 10, ways=8)
L1_MISS, L2_MISS, STRIP = 10, 60, 10  # what each costs, in cycles
PER_LINE = LINE // 4  # cells
MOST_STRIPS = 1_000_000
MOST_PADDING = 1_000_000  # lines. Far more would make addresses overflow, and the grids overlap

Strip = tuple[int, int, int, int]  # the step, the row, the first column, and one past the last
Order = Callable[[int, int, int], Iterable[Strip]]  # from the rows, the columns and the steps


class Score(NamedTuple):
    """The counts of one run, and the number of cell updates that the problem needs."""

    l1_misses: int
    l2_misses: int
    strips: int
    updates: int

    @property
    def cycles(self) -> float:
        """Simulated cycles for each update, apart from the arithmetic."""
        total = L1_MISS * self.l1_misses + L2_MISS * self.l2_misses + STRIP * self.strips
        return total / self.updates

    def __str__(self) -> str:
        misses = f"{self.l1_misses:,} L1 misses, {self.l2_misses:,} L2 misses"
        return f"{self.cycles:.2f} cycles an update: {misses}, {self.strips:,} strips"


def listed(order: Order, rows: int, columns: int, steps: int) -> np.ndarray:
    """The strips of `order`, one to a row, whether or not they are legal."""
    found = list(islice(order(rows, columns, steps), MOST_STRIPS + 1))
    if len(found) > MOST_STRIPS:
        raise ValueError(f"An order may have at most {MOST_STRIPS:,} strips.")
    strips = np.array(found) if found else np.empty((0, 4), np.int64)
    if strips.ndim != 2 or strips.shape[1] != 4 or strips.dtype.kind != "i":
        raise ValueError("A strip is four whole numbers: step, row, first, last.")
    return strips


def checked(order: Order, rows: int, columns: int, steps: int) -> np.ndarray:
    """The strips of `order`, one to a row, or a ValueError that names the first illegal one.

    Step t reads grid t % 2 and writes the other. Both grids have the border, which never changes.
    """
    strips = listed(order, rows, columns, steps)
    step, row, first, last = strips.T
    inside = (step >= 0) & (step < steps) & (row >= 1) & (row < rows - 1)
    inside &= (first >= 1) & (last < columns)
    if not (fine := inside & (first < last)).all():
        strip = tuple(strips[fine.argmin()].tolist())
        raise ValueError(f"The strip {strip} is empty, or is not inside the grid.")
    ages = np.zeros((2, rows, columns), np.int64)  # the steps that each cell's value has had
    if (bad := _first_illegal(strips, ages)) >= 0:
        strip = tuple(strips[bad].tolist())
        raise ValueError(f"The strip {strip} reads a cell too early, or after it was replaced.")
    if len(left := np.argwhere(ages[steps % 2, 1:-1, 1:-1] != steps) + 1):
        raise ValueError(f"The cell {tuple(left[0].tolist())} never had its last step.")
    return strips


def score(order: Order, row_padding: int = 0, grid_padding: int = 0) -> Score:
    """Check `order`, and simulate it. The paddings are unused lines after each row and grid."""
    for padding in row_padding, grid_padding:
        if not (isinstance(padding, int | np.integer) and 0 <= padding <= MOST_PADDING):
            raise ValueError(f"A padding is a whole number of lines, from 0 to {MOST_PADDING:,}.")
    strips = checked(order, ROWS, COLUMNS, STEPS)
    pitch = COLUMNS + PER_LINE * row_padding
    grid = ROWS * pitch + PER_LINE * grid_padding
    pieces = (_addresses(strips[i : i + 4096], pitch, grid) for i in range(0, len(strips), 4096))
    counts, updates = simulate(pieces, LEVELS), (ROWS - 2) * (COLUMNS - 2) * STEPS
    return Score(counts["L1"].misses, counts["L2"].misses, len(strips), updates)


@numba.njit(cache=True)
def _first_illegal(strips: np.ndarray, ages: np.ndarray) -> int:
    _, rows, columns = ages.shape
    for index in range(len(strips)):
        step, row, first, last = strips[index]
        for column in range(first, last):
            for i, j in (row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column):
                if 0 < i < rows - 1 and 0 < j < columns - 1 and ages[step % 2, i, j] != step:
                    return index
            ages[1 - step % 2, row, column] = step + 1
    return -1


def _addresses(strips: np.ndarray, pitch: int, grid: int) -> np.ndarray:
    """Up, left, right, down and the write, for the first two cells of a line and its last.

    The cells between repeat the second one's accesses, so they hit and leave the caches unchanged.
    """
    step, row, first, last = strips.T[:, :, None]
    lines = first // PER_LINE + np.arange((last // PER_LINE - first // PER_LINE).max() + 1)
    ends = (PER_LINE * lines[:, :, None] + [0, 1, PER_LINE - 1]).reshape(len(strips), -1)
    column = np.maximum(ends, first)
    cell, used = row * pitch + column, column < last
    source, target = (cell + step % 2 * grid)[used], (cell + (1 - step % 2) * grid)[used]
    return 4 * np.stack([source - pitch, source - 1, source + 1, source + pitch, target], axis=1)
