"""A dot product: plain, unrolled, with several accumulators, and in vectors (day 9)."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.memory import load
from kestrel.kernels.cpu.tile import fma, sum_lanes, zeros
from kestrel.lessons.loops.machine_code import LANES


@numba.njit
def plain_dot(a: ndarray, b: ndarray) -> np.float32:
    total = np.float32(0)  # a bare 0.0 would be a float64
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@numba.njit
def unrolled_dot(a: ndarray, b: ndarray) -> np.float32:
    total, turns = np.float32(0), len(a) // 4
    for turn in range(turns):
        i = 4 * turn
        total += a[i] * b[i]
        total += a[i + 1] * b[i + 1]
        total += a[i + 2] * b[i + 2]
        total += a[i + 3] * b[i + 3]
    for i in range(4 * turns, len(a)):  # the tail: up to three elements are left over
        total += a[i] * b[i]
    return total


@numba.njit
def four_chain_dot(a: ndarray, b: ndarray) -> np.float32:
    first = second = third = fourth = np.float32(0)
    turns = len(a) // 4
    for turn in range(turns):
        i = 4 * turn
        first += a[i] * b[i]
        second += a[i + 1] * b[i + 1]
        third += a[i + 2] * b[i + 2]
        fourth += a[i + 3] * b[i + 3]
    for i in range(4 * turns, len(a)):
        first += a[i] * b[i]
    return (first + second) + (third + fourth)


@cache
def vector_dot(unroll: int) -> Any:
    """A dot product whose accumulators fill `unroll` vector registers."""
    if unroll < 1 or unroll & (unroll - 1):
        raise ValueError(f"unroll must be a power of two, such as 4; not {unroll}.")
    width = unroll * LANES

    @numba.njit
    def dot(a: ndarray, b: ndarray, laps: int) -> np.float32:
        if len(a) % width or len(a) != len(b):
            raise ValueError("a and b must have one length, a multiple of unroll * LANES.")
        sums = zeros(1, width)
        for _ in range(laps):  # going round again lets us time data that fits in L1
            for i in range(0, len(a), width):
                sums = fma(load(a, i, width), load(b, i, width), sums)
        return sum_lanes(sums)

    return dot
