"""The checks of `write_kv`, `score` and `mix`: first with checked addresses, and then compiled."""

import functools
from collections.abc import Callable
from itertools import product
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.base.rounding import cdiv, round_up
from kestrel.course.checking.borrowing import borrowed
from kestrel.course.checking.compiler import can_compile
from kestrel.course.checking.exercise import Wrong
from kestrel.course.checking.extract import plain
from kestrel.course.exercises.heavy.checked_tiles import CheckedTiles
from kestrel.course.exercises.heavy.slips import run
from kestrel.course.reader.compiled import rebuilt
from kestrel.kernels.cpu import attention as paged
from kestrel.kernels.cpu.attention import FEW, PITCH, ROWS, SPAN, WIDTH
from kestrel.kernels.cpu.fused import LANES
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.tile import zeros
from kestrel.lessons.loops.bf16 import from_bf16, to_bf16

UNTOUCHED = -512.0
WRITES = [  # KV heads, query heads, blocks, block size, dim, slots, and what is new in the case
    (1, 1, 3, 1, 1, [0], "In `heads`, the keys come after the queries, and the values come last."),
    (1, 1, 3, 2, 3, [0], "A block of keys is [dim][size], and a block of values is [size][dim]."),
    (1, 1, 3, 2, 3, [5], "A slot is block * size + offset."),
    (2, 2, 4, 2, 3, [5], "Each KV head has `blocks` blocks of its own."),
    (2, 6, 4, 2, 3, [5], "There may be more query heads than KV heads."),
    (3, 6, 7, 4, 5, [7, 0, 27, 4], "Each token has its own slot, and threads take any order."),
]
# KV head, block size, dim, begin, end, and what is new in the case
STRETCHES: list[tuple[Any, ...]] = [
    (0, 1, 1, 0, 1, "The first block is `table[0]`, and the values come after all the keys."),
    (0, 16, 3, 0, 5, "Keys are [dim][size] in a block, and values [size][dim]. Stop at `end`."),
    (1, 16, 3, 0, 5, "Each KV head has `blocks` blocks of its own."),
    (1, 16, 3, 0, 35, "Each block is found through the table."),
    (1, 4, 3, 0, 10, "A block may have fewer than LANES positions."),
    (1, 40, 3, 0, 50, "A block may have more than LANES positions."),
    (1, 16, 3, SPAN, SPAN + 20, "Column 0 belongs to position `begin`."),
    (2, 24, 3, SPAN, SPAN + 30, "`begin` may be in the middle of a block."),
    (1, 3, 2, SPAN, 2 * SPAN, "There may be as many as SPAN positions."),
    (1, 16, 2 * WIDTH + 2, 0, 32, "`dim` may be more than WIDTH, and need not be a multiple."),
]


def _refuse_ours(function: Any, ours: Any) -> None:
    """Before the check, because our compiled code cannot run on the checked primitives."""
    if borrowed(function, [ours]):
        raise Wrong(f"It calls Kestrel's `{plain(ours).__name__}`. Write your own.")


def _checked(case: str, tiles: CheckedTiles, function: Any, *arguments: Any) -> None:
    try:
        run(case, tiles.version_of(function), *arguments)
    except NotImplementedError as error:
        if not str(error):
            raise
        raise Wrong(
            "Use only the primitives that the chapter lists, and put @helper on each function "
            f"of your own that calls them. ({error})"
        ) from None


def _noise(seed: int, *shape: int) -> ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _as_cache(kv: ndarray, bf16: bool) -> ndarray:
    """From [2, KV heads, blocks, size, dim] to the CPU set's layout, with room for an overhang."""
    flat = np.concatenate([kv[0].swapaxes(2, 3).ravel(), kv[1].ravel(), np.zeros(64, np.float32)])
    return (to_bf16(flat) if bf16 else flat)[: kv.size].reshape(kv.shape)


def check_write_kv(function: Any) -> str:
    _refuse_ours(function, paged.write_kv)
    compiled = numba.njit(rebuilt(function))
    for (bf16, real), write in product([(False, False), (True, False), (True, True)], WRITES):
        kv_heads, q_heads, blocks, size, dim, slots, why = write
        case = f"For a cache of shape {(2, kv_heads, blocks, size, dim)} and the slots {slots}"
        heads = _noise(0, len(slots), q_heads + 2 * kv_heads, dim)
        kv = np.full((2, kv_heads, blocks, size, dim), UNTOUCHED, np.float32)
        cache, new = _as_cache(kv, bf16), heads[:, q_heads:].reshape(-1, 2, kv_heads, dim)
        kv.reshape(2, kv_heads, -1, dim)[:, :, slots] = new.transpose(1, 2, 0, 3)
        arguments = heads.copy(), np.array(slots, np.int32), cache
        if real:
            run(case, compiled, *arguments)
        else:
            _checked(case, CheckedTiles(), function, *arguments)
        if not np.array_equal(arguments[0], heads) or arguments[1].tolist() != slots:
            raise Wrong("It changed `heads` or `slots`, which the engine still needs.")
        if len(wrong := np.flatnonzero(cache != _as_cache(kv, bf16))):
            if bf16:
                raise Wrong("It is right for float32, but not for bf16. Write with `put`.")
            what = _misplaced(int(wrong[0]), cache, _as_cache(kv, bf16), heads)
            raise Wrong(f"{case}, {what}. {why}")
    return "Every key and value is in its place, in float32 and bf16, and nothing else changed."


def _misplaced(at: int, cache: ndarray, right: ndarray, heads: ndarray) -> str:
    def name(number: float) -> str:
        source = np.argwhere(heads == number).tolist()
        return f"heads{source[0]}" if source else "its old number" if number == UNTOUCHED else "?"

    yours, ours = name(cache.flat[at]), name(right.flat[at])
    return f"element {at} of the cache holds {yours}, and should hold {ours}"


class _Stretch:
    """Positions `begin` to `end` of a sequence, in shuffled blocks. Every other slot is NaN."""

    def __init__(self, bf16: bool, head: int, size: int, dim: int, begin: int, end: int) -> None:
        blocks, places = cdiv(end, size), np.arange(begin, end)
        table = 1 + np.random.default_rng(size).permutation(blocks).astype(np.int32)
        dense = from_bf16(to_bf16(_noise(1, end - begin, 2, dim))).swapaxes(0, 1)
        kv_heads = head + 1 + size % 2
        kv = np.full((2, kv_heads, blocks + 1, size, dim), np.nan, np.float32)
        kv[:, head, table[places // size], places % size] = dense
        self.keys, self.values = dense
        self.arguments = _as_cache(kv, bf16), head, table, begin, end
        self.case = (
            f"For KV head {head}, dim {dim}, positions {begin} to {end - 1} and blocks of {size}"
        )


# The left operand, room for the result, the right result, and how many columns may change.
Problem = tuple[ndarray, ndarray, ndarray, int]


def _scoring(stretch: _Stretch) -> Problem:
    queries = _noise(2, stretch.keys.shape[1], ROWS)
    scores = np.full((ROWS, PITCH), UNTOUCHED, np.float32)
    return queries, scores, queries.T @ stretch.keys.T, PITCH


def _mixing(stretch: _Stretch) -> Problem:
    (count, dim), weights = stretch.values.shape, _noise(2, ROWS, PITCH)
    weights[:, count:] = np.nan
    parts = np.full((ROWS, round_up(dim, WIDTH) + 2), UNTOUCHED, np.float32)
    return weights, parts, weights[:, :count] @ stretch.values, round_up(dim, WIDTH)


def _compare(name: str, problem: Problem, rows: int, case: str, why: str) -> None:
    _, out, right, may_change = problem
    close = np.isclose(out[:rows, : right.shape[1]], right[:rows], atol=1e-3)
    if wrong := np.argwhere(~close).tolist():
        r, c = wrong[0]
        found = "was never written" if out[r, c] == UNTOUCHED else f"is {out[r, c]:.4g}"
        if np.isnan(out[r, c]):
            found = "is NaN, from memory that is not these positions'"
        raise Wrong(f"{case}, {name}[{r}, {c}] {found}, and should be {right[r, c]:.4g}. {why}")
    if (out[:, may_change:] != UNTOUCHED).any():
        raise Wrong(f"{case}, it changed the last two columns of `{name}`, which are the driver's.")


def _compile(function: Any, lanes: int) -> Callable[..., None]:
    piece = helper(rebuilt(function))

    @numba.njit
    def both(tall: bool, left: Any, rest: Any, out: Any) -> None:
        cache, head, table, begin, end = rest
        if tall:
            piece(zeros(ROWS, lanes), left, cache, head, table, begin, end, out)
        else:
            piece(zeros(FEW, lanes), left, cache, head, table, begin, end, out)

    @functools.wraps(plain(function))  # so that a slip is looked for in the reader's file
    def call(*arguments: Any) -> None:
        both(*arguments)

    return call


def _check_piece(function: Any, pose: Callable[[_Stretch], Problem], name: str, lanes: int) -> None:
    for (*sizes, why), rows in product(STRETCHES, (FEW, ROWS)):
        stretch, tiles = _Stretch(False, *sizes), CheckedTiles()
        left, out, *_ = problem = pose(stretch)
        before = left.tobytes(), stretch.arguments[0].tobytes()
        zero = tiles.zeros(rows, lanes)
        _checked(stretch.case, tiles, function, zero, left, *stretch.arguments, out)
        _compare(name, problem, rows, stretch.case, why)
        if before != (left.tobytes(), stretch.arguments[0].tobytes()):
            raise Wrong(f"{stretch.case}, it wrote to an array other than `{name}`.")
    needed = len(stretch.keys) * round_up(stretch.keys.shape[1], WIDTH) // lanes
    if not 0 < tiles.calls["load"] <= needed:
        raise Wrong(
            f"It is right, but {stretch.case[0].lower()}{stretch.case[1:]} it called `load` "
            f"{tiles.calls['load']} times. Load each vector of the cache once, for all the rows."
        )
    compiled = _compile(function, lanes)

    def result(rows: int, stretch: _Stretch, problem: Problem) -> ndarray:
        run(stretch.case, compiled, rows == ROWS, problem[0], stretch.arguments, problem[1])
        return problem[1]

    for (*sizes, why), rows in product(STRETCHES, (FEW, ROWS)):
        stretch = _Stretch(True, *sizes)
        result(rows, stretch, problem := pose(stretch))
        how = "compiled for bf16" if can_compile() else "in bf16"
        _compare(name, problem, rows, f"{stretch.case}, {how}", why)

    bits = set()
    for rows, size, end in product((FEW, ROWS), (16, 3, 40), (45, 70)):
        left, *_ = problem = pose(stretch := _Stretch(True, 1, size, 45, 0, end))
        if pose is _mixing:
            left[:, 45:end] = 0  # as for a query that has later tokens in its tile
        bits.add(result(rows, stretch, problem)[:FEW, :45].tobytes())
    if len(bits) > 1:
        raise Wrong(
            "It is close, but its last bits change with the block size, the tile's height or "
            "`end`. Add the terms of each sum one by one, in order, into one tile."
        )


def check_score(function: Any) -> str:
    _refuse_ours(function, paged.score)
    _check_piece(function, _scoring, "scores", LANES)
    return _PASSED


def check_mix(function: Any) -> str:
    _refuse_ours(function, paged.mix)
    _check_piece(function, _mixing, "parts", WIDTH)
    return _PASSED


_PASSED = (
    f"It is right in {len(STRETCHES)} cases, one load serves every row, and its bits do not "
    "depend on the block size or the tile's height."
)
