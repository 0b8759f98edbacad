"""The short convolution and the gated delta rule on a CPU (appendix 35).

Tokens go through one at a time, in prefill too, so a chunk's edge cannot change a bit. Other
engines prefill with a blocked form of the rule, whose sums depend on where its blocks start.
Threads divide the channels or the heads, which never meet.
"""

import math

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.fused import LANES, exp, normalise
from kestrel.kernels.cpu.memory import load, load_part, prefetch, store, store_part
from kestrel.kernels.cpu.target import cdiv, helper, kernel, parallel_kernel, round_up
from kestrel.kernels.cpu.tile import fma, sum_lanes, zeros
from kestrel.kernels.hybrid.shapes import STRIP

CHANNELS = 512  # in one job of the convolution
L2_EPS = 1e-6  # under the root, when a query or a key is scaled to length 1


@parallel_kernel
def convolve(
    x: ndarray, taps: ndarray, gated: bool, states: ndarray, at: int, reads: ndarray,
    writes: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Each channel is a weighted sum of its last `len(taps)` inputs. The state is those before.

    If `gated`, a row of x is B, C and X, and out = C * conv(B * X). If not, out = silu(conv(x)).
    """
    length, width = taps.shape
    for job in prange(cdiv(width, CHANNELS)):
        for row in range(len(x)):
            old, new = reads[row] * states.shape[1] + at, writes[row] * states.shape[1] + at
            for i in range(job * CHANNELS, min((job + 1) * CHANNELS, width), LANES):
                here, count = row * x.shape[1] + i, width - i
                latest = load_part(x, here, LANES, count)
                if gated:
                    latest = latest * load_part(x, here + 2 * width, LANES, count)
                sums = zeros(1, LANES)
                for tap in range(length):
                    value = latest
                    if tap < length - 1:
                        value = load_part(states, old + tap * width + i, LANES, count)
                    sums = fma(value, load_part(taps, tap * width + i, LANES, count), sums)
                    if tap:
                        store_part(states, new + (tap - 1) * width + i, 0, value, 1, count)
                if gated:
                    sums = sums * load_part(x, here + width, LANES, count)
                else:
                    sums = sums / (1 + exp(0 - sums))
                store_part(out, row * width + i, 0, sums, 1, count)


@helper
def to_length(x: ndarray, at: int, length: float, out: ndarray) -> None:
    """Scale the `len(out)` numbers from `at` so that their vector has this length."""
    squares, width = zeros(1, LANES), len(out)
    for i in range(0, width, LANES):
        values = load_part(x, at + i, LANES, width - i)
        squares = fma(values, values, squares)
    factor = length / np.sqrt(sum_lanes(squares) + L2_EPS)
    for i in range(0, width, LANES):
        store_part(out, i, 0, load_part(x, at + i, LANES, width - i) * factor, 1, width - i)


@kernel
def one_head(
    head: int, qkv: ndarray, x: ndarray, rule: tuple, states: ndarray, at: int, reads: ndarray,
    writes: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """S = decay * S + k (beta * (v - decay * k.S)), and the answer is q.S, for each token."""
    key_heads, key_dim, value_dim, rates, biases, norm, eps = rule
    heads, pitch = len(rates), states.shape[1]
    query, key = np.empty(key_dim, np.float32), np.empty(key_dim, np.float32)
    at += head * key_dim * round_up(value_dim, STRIP)
    gates = x.shape[1] - 2 * heads
    for row in range(len(x)):
        first = row * qkv.shape[1] + head // (heads // key_heads) * key_dim
        to_length(qkv, first, 1 / math.sqrt(key_dim), query)
        to_length(qkv, first + key_heads * key_dim, 1.0, key)
        # In float64, where the C libraries of two systems differ too little to show in float32.
        beta = np.float32(1 / (1 + math.exp(-np.float64(x[row, gates + head]))))
        step = np.float64(x[row, gates + heads + head]) + biases[head]
        softplus = max(step, 0.0) + math.log1p(math.exp(-abs(step)))
        decay = np.float32(math.exp(-rates[head] * softplus))
        values = row * qkv.shape[1] + 2 * key_heads * key_dim + head * value_dim
        answer = (row * heads + head) * value_dim
        for column in range(0, value_dim, STRIP):
            old = reads[row] * pitch + at + column * key_dim
            new = writes[row] * pitch + at + column * key_dim
            recalled, read = zeros(1, STRIP), zeros(1, STRIP)
            for i in range(key_dim):
                if old != new:  # as in decode, which waits on memory: send for the lines to write
                    prefetch(states, new + i * STRIP)
                    prefetch(states, new + i * STRIP + LANES)
                recalled = fma(load(states, old + i * STRIP, STRIP), key[i], recalled)
            value = load_part(qkv, values + column, STRIP, value_dim - column)
            delta = (value - recalled * decay) * beta
            for i in range(key_dim):
                if old != new:  # and for the next strip
                    prefetch(states, old + (key_dim + i) * STRIP)
                    prefetch(states, old + (key_dim + i) * STRIP + LANES)
                line = fma(delta, key[i], load(states, old + i * STRIP, STRIP) * decay)
                store(states, new + i * STRIP, 0, line)
                read = fma(line, query[i], read)
            store_part(out, answer + column, 0, read, 1, value_dim - column)
        normalise(out, answer, value_dim, norm, 0, eps, out)
        for i in range(0, value_dim, LANES):
            count = value_dim - i
            z = load_part(x, row * x.shape[1] + qkv.shape[1] + head * value_dim + i, LANES, count)
            gated = load_part(out, answer + i, LANES, count) * (z / (1 + exp(0 - z)))
            store_part(out, answer + i, 0, gated, 1, count)


@parallel_kernel
def delta_rule(
    qkv: ndarray, x: ndarray, key_heads: int, key_dim: int, value_dim: int, rates: ndarray,
    biases: ndarray, norm: ndarray, eps: float, states: ndarray, at: int, reads: ndarray,
    writes: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """`qkv` has been convolved. After its inputs, a row of x has the gates z, b and a."""
    for head in prange(len(rates)):
        rule = key_heads, key_dim, value_dim, rates, biases, norm, eps
        one_head(np.int64(head), qkv, x, rule, states, at, reads, writes, out)
