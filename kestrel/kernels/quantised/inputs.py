"""Round a product's inputs to 8 bits (appendix 32)."""

import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.memory import load_part
from kestrel.kernels.cpu.target import cdiv, helper
from kestrel.kernels.cpu.tile import maximum, sum_lanes
from kestrel.kernels.quantised.format import GROUP
from kestrel.kernels.quantised.instructions import INPUT_WORDS, OFFSET, PAIRED, STEP
from kestrel.kernels.quantised.integers import partners, store_bytes
from kestrel.kernels.quantised.rounding import WHOLE, largest


@helper
def round_row(x: ndarray, row: int, bits: int, rounded: ndarray, offsets: ndarray) -> None:
    """A row's inputs get a step for each group. No other row has a say in them.

    With AVX2's instruction, the largest pair sets the step, so that a pair can be added safely.
    `rounded` is [groups, rows, INPUT_WORDS], and `offsets` is the same memory as int32.
    """
    inputs = x.shape[1]
    for group in range(cdiv(inputs, GROUP)):
        values = load_part(x, row * inputs + group * GROUP, GROUP, inputs - group * GROUP)
        sizes = maximum(values, 0 - values)
        top = largest(sizes + partners(sizes) if PAIRED else sizes)
        rounded[group, row, STEP] = top / np.float32(127)
    for group in range(cdiv(inputs, GROUP)):  # two short loops overlap better than one long one
        values = load_part(x, row * inputs + group * GROUP, GROUP, inputs - group * GROUP)
        codes = values * (np.float32(1) / rounded[group, row, STEP]) + WHOLE
        store_bytes(rounded, (group * rounded.shape[1] + row) * INPUT_WORDS, codes)
        offsets[group, row, OFFSET] = -int(sum_lanes(codes - WHOLE)) << bits - 1
