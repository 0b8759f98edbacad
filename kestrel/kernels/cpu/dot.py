"""The packed product with an instruction made for bf16: the `cpu-dot` kernel set (day 21).

`vdpbf16ps` (Zen 4 and 5, Sapphire Rapids) multiplies two pairs of bf16 and adds both products to
a float32: two fused multiply-adds in one. Its price is that the activations must be rounded to
bf16 too, in decode as in prefill, so this kernel set has bits of its own.

On other CPUs a slow model of the instruction takes its place, so that the rest can be tested.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import prange
from numba.extending import intrinsic
from numpy import ndarray

from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.matmul import LINE, PANEL, count_bands
from kestrel.kernels.cpu.memory import load, outer_step, prefetch, put, store_part
from kestrel.kernels.cpu.target import FEATURES, MANY_ROWS, PATH, cdiv, helper, parallel_kernel
from kestrel.kernels.cpu.tile import INT, Tile, emit_fma, shuffle, zeros

HAS_DOT = "+avx512bf16" in FEATURES
# It is the default on AMD's CPUs, the only ones with SSE4a. On Intel's it has not been timed.
DOT_PAYS = HAS_DOT and "+sse4a" in FEATURES
ROWS = 4  # by four registers: 16 sums in flight are enough to hide the instruction's latency
AHEAD = 512  # pairs between those being used and those being fetched, at least


def _instruction(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Written as assembly, since LLVM's own name for it changes type from version to version."""
    llvmlite.binding.initialize_native_asmparser()
    signature = ir.FunctionType(sums.type, [sums.type] * 3)
    return builder.asm(signature, "vdpbf16ps $3, $2, $0", "=v,0,v,v", [sums, a, b], False)


def _model(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """The upper halves' product, then the lower's. The real one also flushes subnormals to 0."""
    words = ir.VectorType(INT, 16)
    for widen, by in ((builder.and_, -0x10000), (builder.shl, 16)):
        halves = (widen(builder.bitcast(x, words), words([by] * 16)) for x in (a, b))
        left, right = (builder.bitcast(half, sums.type) for half in halves)
        sums = emit_fma(builder, left, right, sums)
    return sums


def _emit_dot(builder: Any, *rows: Any) -> Any:
    """Halve the rows until each is one register, and join the results again."""
    lanes = rows[0].type.count
    if lanes == 16:
        return (_instruction if HAS_DOT else _model)(builder, *rows)
    low, high = (
        _emit_dot(builder, *(shuffle(builder, row, half) for row in rows))
        for half in (range(lanes // 2), range(lanes // 2, lanes))
    )
    return builder.shuffle_vector(low, high, ir.VectorType(INT, lanes)(list(range(lanes))))


@intrinsic
def add_dots(typing: Any, x: Any, at: Any, stride: Any, rows: Any, pairs: Any, sums: Any) -> Any:
    """`add_outer`, where each 32 bits of `x` and `pairs` are two bf16 and not one float32."""
    return outer_step(_emit_dot, (x, at, stride, rows, pairs, sums))


@helper
def round_row(x: ndarray, row: int, out: ndarray) -> None:
    out[row, -1] = 0  # the partner of an odd last input
    for k in range(x.shape[1]):
        put(out, row * out.shape[1] + k, x[row, k])


@helper
def dot_tile(
    sums: Tile, x: ndarray, row: int, rows: int, panels: ndarray, panel: int, out: ndarray,
    fetch: int, pace: int,
) -> None:  # fmt: skip
    """`multiply_tile`, with nothing to widen: a pair of inputs takes one step."""
    pairs, outputs = x.shape[1], out.shape[1]
    at = panel * pairs * PANEL
    for k in range(row * pairs, (row + 1) * pairs):
        if pace:
            for _ in range(0, PANEL, LINE // 2):
                prefetch(panels, fetch)
                fetch += pace
        sums = add_dots(x, k, pairs, rows, load(panels, at, PANEL), sums)
        at += PANEL
    store_part(out, row * outputs + panel * PANEL, outputs, sums, rows, outputs - panel * PANEL)


@helper
def dot_band(x: ndarray, first: int, end: int, panels: ndarray, panel: int, out: ndarray) -> None:
    """`multiply_band`, likewise compiled twice."""
    if end - first < MANY_ROWS:
        _dot_rows(x, first, end, panels, panel, out, True)
    else:
        _dot_rows(x, first, end, panels, panel, out, False)


@helper
def _dot_rows(
    x: ndarray, first: int, end: int, panels: ndarray, panel: int, out: ndarray, ahead: bool
) -> None:
    """An element here is a pair, so the distances are half as many elements."""
    tiles, size = cdiv(end - first, ROWS), x.shape[1] * PANEL
    share, pace = size // tiles, max(1, cdiv(LINE // 2, tiles)) if ahead else 0
    fetch = (panel + 1) * size - share + AHEAD
    for row in range(first, end, ROWS):
        rows = min(ROWS, end - row)
        if rows > 1:
            dot_tile(zeros(ROWS, PANEL), x, row, rows, panels, panel, out, fetch, pace)
        else:
            dot_tile(zeros(1, PANEL), x, row, rows, panels, panel, out, fetch, pace)
        fetch += share


@parallel_kernel
def dot_matmul(wide: ndarray, weight: ndarray, out: ndarray) -> None:
    """Round the rows, then do as `matmul` does, on arrays of pairs."""
    rows, count = len(wide), len(weight)
    rounded = np.empty((rows, 2 * weight.shape[1]), np.uint16)
    if rows < MANY_ROWS:
        for row in range(rows):
            round_row(wide, row, rounded)
    else:
        for row in prange(rows):
            round_row(wide, row, rounded)
    x, panels = rounded.view(np.float32), weight.view(np.float32)
    bands = count_bands(x)
    for task in prange(bands * count):
        band, panel = np.int64(task) // count, np.int64(task) % count
        dot_band(x, rows * band // bands, rows * (band + 1) // bands, panels, panel, out)


class DotKernels(CpuKernels):
    """The numba kernels, with a matrix product that multiplies bf16 without widening it."""

    numerics = f"cpu-dot-1/{PATH if HAS_DOT else 'model'}"
    dtypes = ("bfloat16",)
    matmul = staticmethod(dot_matmul)
