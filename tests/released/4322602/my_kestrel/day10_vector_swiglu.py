from numpy import ndarray
from kestrel.kernels.cpu.target import row_kernel
from numba import prange
from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.memory import store_part
from kestrel.kernels.cpu.tile import Tile
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.tile import minimum
from kestrel.kernels.cpu.tile import maximum
from kestrel.kernels.cpu.tile import fma
import math
from kestrel.kernels.cpu.tile import as_exponent


LANES = 16  # the same on every CPU, because it fixes the order in which a row is summed


ROUNDER = 1.5 * 2**23 + 127  # adding it leaves the nearest whole number, plus 127, in the low bits


LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact


LN2_LOW = math.log(2) - LN2_HIGH


@helper
def exp(x: Tile) -> Tile:
    """e^x = 2^n * e^r, with n whole and r so small that a short series will do. 0 below -88.

    The C library's `exp` takes one number at a time, and its last bit varies between systems.
    """
    x = minimum(maximum(x, -88.0), 88.0)
    rounded = fma(x, 1 / math.log(2), ROUNDER)
    n = rounded - ROUNDER
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    series = fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24)
    series = fma(fma(fma(fma(series, r, 1 / 6), r, 1 / 2), r, 1.0), r, 1.0)
    return series * as_exponent(rounded)


@row_kernel
def swiglu(gate_up: ndarray, out: ndarray) -> None:
    """out = silu(left half of a row) * right half"""
    rows, width = out.shape
    for row in prange(rows):
        for i in range(0, width, LANES):
            gate = load_part(gate_up, 2 * row * width + i, LANES, width - i)
            up = load_part(gate_up, (2 * row + 1) * width + i, LANES, width - i)
            store_part(out, row * width + i, 0, gate / (1 + exp(0 - gate)) * up, 1, width - i)


vector_swiglu = swiglu
