"""The engine's matrix product against day 11's answer, which it should never be slower than."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

from benchmarks.cpu.rounds import Rounds, ratio, summaries
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.sets import SETS, sets_here
from kestrel.lessons.loops.packing import packed_product

OUTPUTS, INPUTS, LAYERS = 3072, 576, 30  # the default model's gate and up matrices: 106 MB


def gflops(multiply: Callable[..., None], weights: list[np.ndarray], rows: int) -> float:
    x, out = np.ones((rows, INPUTS), np.float32), np.empty((rows, OUTPUTS), np.float32)
    multiply(x, weights[-1], out)
    start = time.perf_counter()
    for weight in weights:
        multiply(x, weight, out)
    return 2e-9 * rows * INPUTS * OUTPUTS * LAYERS / (time.perf_counter() - start)


def product(rounds: Rounds) -> dict[str, Any]:
    """On one thread, since the answer has only one."""
    kernels, weight = CpuKernels(), torch.ones(OUTPUTS, INPUTS)
    weights = [kernels.pack(weight) for _ in range(LAYERS)]
    ours = {name: SETS[name](threads=1).matmul for name in sets_here()}
    numba.set_num_threads(1)  # a forward pass sets it again
    figures = {}
    for rows in (1, 16, 64, 512):
        everyone = ours | {"day 11": packed_product}
        speeds = rounds.take_turns(
            {name: partial(gflops, each, weights, rows) for name, each in everyone.items()}
        )
        figures[f"GFLOP/s, {rows} rows"] = summaries(speeds)
        figures[f"over day 11, {rows} rows"] = {n: ratio(speeds[n], speeds["day 11"]) for n in ours}
    return figures
