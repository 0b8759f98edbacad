"""Global memory."""

from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.kernel_checks import NO_TRITON, compiled, digits, traced
from kestrel.course.figures.day12 import footprint
from kestrel.lessons.gpu.toolkit import constexpr, tensor, tl, triton


@triton.jit
def column_sums(x: tensor, out: tensor, rows: int, columns: int, TILE: constexpr) -> None:
    column = tl.program_id(0) * TILE + tl.arange(0, TILE)
    sums = tl.zeros([TILE], tl.float32)
    for row in range(rows):
        sums += tl.load(x + row * columns + column, mask=column < columns, other=0.0)
    tl.store(out + column, sums, mask=column < columns)


def _check_column_sums(kernel: Any) -> Any:
    for rows, columns in [(1, 32), (2, 3), (3, 40), (32, 64)]:
        x, grid = digits(rows, columns), (triton.cdiv(columns, 32),)
        case, hint = f"a {rows} x {columns} matrix", "Element [r, c] is at x + r * columns + c."
        loads = traced(case, x.sum(0), hint, kernel, grid, [x], rows, columns, 32).loads
    least = x.nbytes // 32
    title = f"Your kernel fetches {loads.sectors:,} sectors, and the matrix fills {least}"
    picture = footprint(title, loads[0].indices, rows, columns)
    if loads.sectors > least:
        raise Wrong(
            f"The sums are right, but for {case} it fetches {loads.sectors:,} sectors, where "
            f"{least} would do. Make each load read neighbours, and read nothing twice.",
            picture,
        )
    for height, width, tile, hint in [
        (2, 70, 64, "Use TILE, not a number."),
        (2, 40, 16, "Use TILE, not a number."),
        (70, 3, 32, "There may be more rows than TILE."),
    ]:
        other, grid = digits(height, width), (triton.cdiv(width, tile),)
        given = f"a {height} x {width} matrix and TILE = {tile}"
        traced(given, other.sum(0), hint, kernel, grid, [other], height, width, tile)
    compiled(kernel, x, x, rows, columns, 32)
    return f"The sums are right, and for {case} every byte that it fetches is used.", picture


EXERCISES = [
    Exercise(
        name="column_sums",
        solution=column_sums,
        check=_check_column_sums,
        unavailable=NO_TRITON,
        hints=(
            "Which elements are neighbours in memory: those of a row, or those of a column?",
            "Keep a tile of `TILE` running sums, one for each column, and loop over the rows.",
            "`sums += tl.load(x + row * columns + column, mask=column < columns, other=0.0)`, "
            "where `column` is a tile. The store needs the same mask.",
        ),
    ),
]
