"""Fit a reader's CPU kernels into the engine: on its threads, in bands, and compiled only once.

A driver cuts the work between rows or between panels, never inside a sum. So the bits are those
of the reader's function, whatever the batch and the number of threads.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.course.reader.compiled import fingerprint, with_parts
from kestrel.kernels.cpu import fused
from kestrel.kernels.cpu.matmul import AHEAD, PANEL, ROWS, count_bands, matmul
from kestrel.kernels.cpu.target import MANY_ROWS, PATH, cdiv

BAND = 8  # rows in one task of a row-by-row kernel
GROUP = max(1, 64 // PANEL)  # panels in one task of a product
part: Any = None  # `with_parts` puts the reader's function here


def _norm_in_bands(
    x: ndarray, add: ndarray | None, scale: ndarray, eps: float, out: ndarray
) -> None:
    if len(x) < MANY_ROWS:
        part(x, add, scale, eps, out)
    else:
        for band in prange(cdiv(len(x), BAND)):
            first = np.int64(band) * BAND
            end = first + BAND
            if add is None:
                part(x[first:end], None, scale, eps, out[first:end])
            else:
                part(x[first:end], add[first:end], scale, eps, out[first:end])


def _swiglu_in_bands(gate_up: ndarray, out: ndarray) -> None:
    if len(out) < MANY_ROWS:
        part(gate_up, out)
    else:
        for band in prange(cdiv(len(out), BAND)):
            first = np.int64(band) * BAND
            part(gate_up[first : first + BAND], out[first : first + BAND])


def _product_in_pieces(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """The reader's product needs a contiguous `out`, so each piece is made apart and copied in."""
    rows, outputs = out.shape
    roomy = np.zeros((rows + ROWS, 2 * panels.shape[1]), np.float32)  # see `fit_product`
    for row in range(rows):
        for k in range(x.shape[1]):
            roomy[row, k] = x[row, k]
    tiles, bands, groups = cdiv(rows, ROWS), count_bands(x), cdiv(len(panels), GROUP)
    for task in prange(bands * groups):
        band, panel = np.int64(task) // groups, np.int64(task) % groups * GROUP
        first, end = tiles * band // bands * ROWS, min(tiles * (band + 1) // bands * ROWS, rows)
        left, right = panel * PANEL, min((panel + GROUP) * PANEL, outputs)
        piece = np.zeros((end - first, right - left), np.float32)
        part(roomy[first:end], panels[panel : panel + GROUP], piece)
        for row in range(end - first):
            source, target = piece[row], out[first + row, left:right]
            for n in range(len(target)):
                target[n] = source[n]


def fit_norm(norm: Any) -> dict[str, Any]:
    """A function that has no fingerprint runs just as it is. So too below."""
    kernel = with_parts(_norm_in_bands, part=norm) if fingerprint(norm) else norm
    return {"kernels.rms_norm": kernel}


def fit_swiglu(swiglu: Any) -> dict[str, Any]:
    kernel = with_parts(_swiglu_in_bands, part=swiglu) if fingerprint(swiglu) else swiglu
    return {"kernels.swiglu": kernel}


def fit_product(product: Any) -> dict[str, Any]:
    def as_it_is(x: ndarray, panels: ndarray, out: ndarray) -> None:
        # Inputs are padded to whole pairs. The spare rows are for a tile that reads too far,
        # which the check cannot see, and which would crash at the end of the engine's buffer.
        roomy = np.zeros((len(x) + ROWS, 2 * panels.shape[1]), np.float32)
        roomy[: len(x), : x.shape[1]] = x
        product(roomy[: len(x)], panels, out)

    kernel = with_parts(_product_in_pieces, part=product) if fingerprint(product) else as_it_is
    return {"kernels.matmul": kernel}


def fit_normalise(normalise: Any) -> dict[str, Any]:
    kernel = with_parts(_norm_in_bands, part=fused.rms_norm, normalise=normalise)
    return {"kernels.rms_norm": kernel}


def fit_tile(multiply_tile: Any) -> dict[str, Any]:
    """The engine's own loops, around the reader's tile.

    With narrow panels the engine gives a single row to `matvec`, which is faster but has no tile.
    Prefetching less far ahead wins back part of the difference.
    """
    ahead = AHEAD if PATH == "avx512" else AHEAD // 2
    return {"kernels.matmul": with_parts(matmul, multiply_tile=multiply_tile, AHEAD=ahead)}
