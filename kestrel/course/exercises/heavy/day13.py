"""Shared memory."""

from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong
from kestrel.course.exercises.heavy.kernel_checks import NO_TRITON, compiled, digits, traced
from kestrel.lessons.gpu.tiled import product_kernel
from kestrel.lessons.gpu.toolkit import constexpr, tensor, tl, triton


@triton.jit
def tile_transpose(x: tensor, out: tensor, n: int, TILE: constexpr) -> None:
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    tl.store(out + column * n + row, tl.load(x + row * n + column))


def _check_tile_transpose(kernel: Any) -> str:
    for n, tile, hint in [
        (16, 16, "Element [r, c] of x goes to [c, r] of out, which is at c * n + r."),
        (48, 16, "The tile moves too: tile (0, 1) of x becomes tile (1, 0) of out."),
        (64, 32, "Use TILE and n, not numbers."),
    ]:
        x = digits(n, n).flatten().cumsum(0).view(n, n)  # no two are equal
        case, grid = f"n = {n} and TILE = {tile}", (n // tile, n // tile)
        accesses = traced(case, x.T.contiguous(), hint, kernel, grid, [x], n, tile)
        for kind, made in [("loads", accesses.loads), ("stores", accesses.stores)]:
            if made.sectors > x.nbytes // 32:
                raise Wrong(
                    f"It is right, but for {case} its {kind} touch {made.sectors:,} sectors, and "
                    f"the matrix fills {x.nbytes // 32}. Move the whole tile at once, and only "
                    "this program's tile."
                )
    shared = compiled(kernel, x, x, n, tile).shared_bytes
    return (
        "It is the transpose, and neither its loads nor its stores waste a sector. For a T4, the "
        f"compiler gives it {shared:,} bytes of shared memory."
    )


@triton.jit
def tile_product(a: tensor, b: tensor, out: tensor, n: int, TILE: constexpr) -> None:
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    row, column = tl.program_id(0) * TILE + down, tl.program_id(1) * TILE + across
    sums = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, n, TILE):
        left = tl.load(a + row * n + start + across)
        right = tl.load(b + (start + down) * n + column)
        sums += tl.dot(left, right)
    tl.store(out + row * n + column, sums)


def _check_tile_product(kernel: Any) -> str:
    for n, tile, hint in [
        (16, 16, "The tile of `a` goes first, and element [r, c] of a matrix is at r * n + c."),
        (48, 16, "Each step adds to the sums, and moves along a's rows and down b's columns."),
        (64, 32, "Use TILE and n, not numbers."),
    ]:
        a, b = digits(2, n, n)
        case, grid = f"n = {n} and TILE = {tile}", (n // tile, n // tile)
        right = a @ b
        loaded = traced(case, right, hint, kernel, grid, [a, b], n, tile).loads.nbytes // 4
        if loaded > 2 * n**3 // tile:
            raise Wrong(
                f"For {case} it loads {loaded:,} elements, where {2 * n**3 // tile:,} would do. "
                "Load each tile once a step, and keep the sums in a variable until the end."
            )
    shared = compiled(kernel, a, b, right, n, tile).shared_bytes
    return (
        f"Each element that it loads is used {tile} times. For a T4, the compiler gives it "
        f"{shared:,} bytes of shared memory."
    )


EXERCISES = [
    Exercise(
        name="tile_transpose",
        solution=tile_transpose,
        check=_check_tile_transpose,
        unavailable=NO_TRITON,
        hints=(
            "You need one load and one store, and no loop. Start from this program's row numbers "
            "and column numbers, as in the NumPy cell.",
            "The value from `x + row * n + column` belongs in row `column` of `out`.",
        ),
    ),
    Exercise(
        name="tile_product",
        solution=tile_product,
        check=_check_tile_product,
        ours=(product_kernel,),
        unavailable=NO_TRITON,
        hints=(
            "With `down` and `across` as in the text, this program's rows are "
            "`tl.program_id(0) * TILE + down`, and its columns `tl.program_id(1) * TILE + across`.",
            "Start from `tl.zeros([TILE, TILE], tl.float32)`, and loop `start` over "
            "`range(0, n, TILE)`.",
            "The tiles are at `a + row * n + start + across` and "
            "`b + (start + down) * n + column`.",
        ),
    ),
]
