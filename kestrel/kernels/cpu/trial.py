"""Check one matrix product bit for bit, and time it beside another (appendix 32).

`python -m kestrel.kernels.cpu.trial NAME USUAL BITS` prints the verdict that proving.py keeps.
With 16 bits the names are kernel sets', and with fewer they are instructions'.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.amx import modelled
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.matrix_unit import has_amx
from kestrel.kernels.cpu.proving import Verdict
from kestrel.kernels.cpu.sets import SETS
from kestrel.kernels.floats import to_bfloat16, to_float32
from kestrel.kernels.quantised.format import Quantised
from kestrel.kernels.quantised.kernel_set import QuantisedKernels

SHAPES = (1, 1), (37, 101), (130, 64), (200, 700)  # outputs and inputs, with ragged edges
BATCHES = 1, 2, 7, 12, 16, 17, 35, 67
LAYER, LAYERS = (3072, 576), 24  # the default model's largest matrix, and more than a cache holds
ROUNDS, SECONDS = 9, 2  # a timing has at least two rounds, and stops at whichever comes first
Multiply = Callable[[ndarray, ndarray], ndarray]


def kernels_of(name: str, bits: int) -> CpuKernels:
    if bits == 16:
        return SETS[name](threads=2)
    return QuantisedKernels(f"int{bits}", threads=2, instruction=name)


def product_of(kernels: CpuKernels) -> Multiply:
    def multiply(x: ndarray, weight: ndarray) -> ndarray:
        kernels.matmul(x, kernels.pack(weight), out := np.full((len(x), len(weight)), np.nan, "f4"))
        return out

    return multiply


def in_the_model(x: ndarray, weight: ndarray) -> ndarray:
    out = np.empty((len(x), len(weight)), np.float32)
    modelled(to_float32(to_bfloat16(x)), to_float32(to_bfloat16(weight)), out)
    return out


def fault_in(multiply: Multiply, right: Multiply) -> str:
    """Every batch must give its rows the bits that `right` gives them in the largest."""
    random = np.random.default_rng(0)
    for outputs, inputs in SHAPES:
        weight = random.standard_normal((outputs, inputs), np.float32)
        x = random.standard_normal((BATCHES[-1], inputs), np.float32)
        x *= 10 ** random.uniform(-3, 3, (len(x), 1))
        whole = right(x, weight)
        for rows in BATCHES:
            if wrong := np.count_nonzero(multiply(x[-rows:], weight) != whole[-rows:]):
                return f"{wrong} of {rows} by {outputs} sums over {inputs} inputs have wrong bits"
    return ""


def layers_for(kernels: CpuKernels) -> list[Any]:
    """Copies of one matrix, since quantising each would take longer than all the rest."""
    matrix: Any = kernels.pack(np.random.default_rng(0).standard_normal(LAYER, np.float32))
    panels = getattr(matrix, "panels", matrix)
    copies = kernels.allocate(LAYERS * panels.nbytes).view(panels.dtype).reshape(-1, *panels.shape)
    copies[:] = panels
    return [copy if matrix is panels else Quantised(copy, matrix.bits) for copy in copies]


def speed_up(both: list[tuple[CpuKernels, list[Any]]], rows: int, count: int) -> float:
    """Of the first over the second. They take turns, and each one's best round counts."""
    x, out = (both[0][0].buffer(rows, size) for size in LAYER[::-1])
    x[:] = np.random.default_rng(0).standard_normal(x.shape)
    best, deadline = [math.inf, math.inf], time.perf_counter() + SECONDS
    for turn in range(ROUNDS):
        for index, (kernels, layers) in enumerate(both):
            start = time.perf_counter()
            for matrix in layers[turn * count % LAYERS :][:count]:
                kernels.matmul(x, matrix, out)
            best[index] = min(best[index], time.perf_counter() - start)
        if turn and time.perf_counter() > deadline:
            break
    return best[1] / best[0]


def judge(name: str, usual: str, bits: int) -> Verdict:
    """It is checked on two threads, and timed on one, which other programs disturb less."""
    has_amx()  # which asks for it: a new process does not inherit the permission
    new, old = kernels_of(name, bits), kernels_of(usual, bits)
    if fault := fault_in(product_of(new), in_the_model if name == "cpu-amx" else product_of(old)):
        return Verdict(fault)
    both = [(kernels, layers_for(kernels)) for kernels in (new, old)]
    new.threads = old.threads = 1
    numba.set_num_threads(1)
    return Verdict("", speed_up(both, 256, 1), speed_up(both, 1, LAYERS))


if __name__ == "__main__":
    print(json.dumps(judge(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
