"""Round weights to codes, and lay the codes out in panels (appendix 32).

Every sum has a fixed order, so a matrix gets the same codes on any machine, at every start.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.target import helper, kernel, parallel_kernel
from kestrel.kernels.cpu.tile import Tile, fma, max_lanes, maximum, minimum, sum_lanes, zeros
from kestrel.kernels.quantised.format import GROUP, QUADS
from kestrel.kernels.quantised.instructions import LANES
from kestrel.kernels.quantised.integers import store_bytes

WHOLE = 1.5 * 2**23  # adding it rounds to a whole number, which is then in the lowest bits
TINY = np.float32(1e-30)
# Where a group's largest weight is tried, counted from the last code. Beyond it, that weight is
# clipped, and the others get a finer step.
TRIES = (0.0, 0.25, -0.25, 0.5, -0.5, 0.8, -0.8, 1.1)


@helper
def largest(values: Tile) -> float:
    """The size of the largest. It is NaN if any value is, so that a fault is not rounded away."""
    return max(max_lanes(maximum(values, 0 - values)), TINY) + np.float32(0) * sum_lanes(values)


@helper
def to_codes(values: Tile, step: float, half: int) -> Tile:
    """The nearest whole numbers from -half to half - 1, each plus WHOLE."""
    return minimum(maximum(values * (np.float32(1) / step), -half), half - 1) + WHOLE


@helper
def best_root(values: Tile, scale: float, half: int) -> int:
    """The byte whose step suits a group best. There is one more code below 0 than above it, so
    the step's sign is chosen to put the largest weight there."""
    high, low = max_lanes(values), max_lanes(0 - values)
    best, least, smallest, biggest = 1, np.float32(np.inf), 128, 0
    for beyond in TRIES:
        root = min(max(int(np.sqrt(max(high, low) / (scale * (half + beyond))) + 0.75), 1), 127)
        if smallest <= root <= biggest:  # the tries go outwards, so this byte has had its turn
            continue
        smallest, biggest = min(smallest, root), max(biggest, root)
        root = -root if high > low else root
        step = np.float32(root * abs(root)) * scale
        errors = fma(to_codes(values, step, half) - WHOLE, -step, values)
        error = sum_lanes(errors * errors)
        if error < least:
            best, least = root, error
    return best


@parallel_kernel
def quantise(weight: ndarray, bits: int, codes: ndarray, roots: ndarray, scales: ndarray) -> None:
    """Fill a code for each weight, a scale for each output, and each step's byte that is 0."""
    outputs, inputs = weight.shape
    half = 1 << bits - 1
    for n in prange(outputs):
        tops = sums = zeros(1, GROUP)
        for k in range(0, inputs, GROUP):
            values = load_part(weight, n * inputs + k, GROUP, inputs - k)
            tops, sums = maximum(tops, maximum(values, 0 - values)), sums + 0 * values
        scales[n] = scale = np.float32(largest(tops + sums) / ((half - 1) * 127**2))
        for k in range(0, inputs, GROUP):
            values = load_part(weight, n * inputs + k, GROUP, inputs - k)
            if not roots[n, k // GROUP]:
                roots[n, k // GROUP] = best_root(values, scale, half) if scale > 0 else 1
            root = np.int64(roots[n, k // GROUP])
            step = np.float32(root * abs(root)) * scale
            store_bytes(codes, n * codes.shape[1] + k, to_codes(values, step, half) + half)


@kernel
def lay_out(codes: ndarray, roots: ndarray, scales: ndarray, bits: int, panels: ndarray) -> None:
    """Write what `quantise` made into zeroed panels. format.py describes them."""
    quads, words, signed = codes.view(np.uint32), panels.view(np.uint32), panels.view(np.int8)
    record, more = LANES // 4 + bits * LANES, bits - 4
    for n in range(len(codes)):
        panel, lane = divmod(n, LANES)
        panels[panel, lane - LANES] = scales[n]
        for group in range(roots.shape[1]):
            signed[panel, 4 * group * record + lane] = roots[n, group]
            at = group * record + LANES // 4 + lane
            for q in range(QUADS):
                quad = quads[n, group * QUADS + q]
                if bits == 8:
                    words[panel, at + q * LANES] = quad
                    continue
                words[panel, at + q // 2 * LANES] |= (quad & 0x0F0F0F0F) << q % 2 * 4
                top = (quad >> 4 & 0x0F0F0F0F) << q * more % 8
                words[panel, at + (4 + q * more // 8) * LANES * (more > 0)] |= top
