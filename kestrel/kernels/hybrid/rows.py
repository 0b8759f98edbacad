"""The small operations of Gemma 3 and Qwen3.5 that Llama lacks, on a CPU (appendix 35)."""

import math

from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.fused import LANES, exp
from kestrel.kernels.cpu.memory import load_part, store_part
from kestrel.kernels.cpu.target import row_kernel
from kestrel.kernels.cpu.tile import fma

LINEAR = -2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


@row_kernel
def geglu(gate_up: ndarray, out: ndarray) -> None:
    """out = gelu(left half of a row) * right half. (1 + tanh(y)) / 2 is the sigmoid of 2y."""
    rows, width = out.shape
    for row in prange(rows):
        for i in range(0, width, LANES):
            gate = load_part(gate_up, 2 * row * width + i, LANES, width - i)
            up = load_part(gate_up, (2 * row + 1) * width + i, LANES, width - i)
            gelu = gate / (1 + exp(gate * fma(gate * gate, CUBIC, LINEAR)))
            store_part(out, row * width + i, 0, gelu * up, 1, width - i)


@row_kernel
def sigmoid_gate(x: ndarray, gate: ndarray) -> None:
    """x *= sigmoid(gate)"""
    rows, width = x.shape
    for row in prange(rows):
        for i in range(0, width, LANES):
            at, count = row * width + i, width - i
            divisor = 1 + exp(0 - load_part(gate, at, LANES, count))
            store_part(x, at, 0, load_part(x, at, LANES, count) / divisor, 1, count)


@row_kernel
def partial_rope(heads: ndarray, count: int, positions: ndarray, angles: ndarray) -> None:
    """RoPE on only as many of a head's first dimensions as `angles` has columns."""
    tokens, total, dim = heads.shape
    half = angles.shape[1] // 2
    for token in prange(tokens):
        for head in range(count):
            for i in range(0, half, LANES):
                at, turn, left = (token * total + head) * dim + i, 2 * positions[token], half - i
                cos = load_part(angles, turn * half + i, LANES, left)
                sin = load_part(angles, (turn + 1) * half + i, LANES, left)
                a, b = load_part(heads, at, LANES, left), load_part(heads, at + half, LANES, left)
                store_part(heads, at, 0, a * cos - b * sin, 1, left)
                store_part(heads, at + half, 0, b * cos + a * sin, 1, left)
