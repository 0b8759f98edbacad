"""Send rows to their experts, and add up what comes back, in numba (appendix 35)."""

from functools import partial

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu import matmul as packed
from kestrel.kernels.cpu.fused import exp
from kestrel.kernels.cpu.storage import reserve
from kestrel.kernels.cpu.target import MANY_ROWS, helper, kernel, row_kernel
from kestrel.kernels.cpu.tile import sum_lanes, zeros
from kestrel.kernels.cpu.warming import call_all
from kestrel.kernels.floats import to_float32
from kestrel.model.config import Experts


@helper
def exp_of(x: float) -> float:
    """Day 10's, whose last bit is the same on every system."""
    return sum_lanes(exp(zeros(1, 1) + x))


@kernel
def choose(
    scores: ndarray, per_token: int, normalised: bool,
    counts: ndarray, rows: ndarray, weights: ndarray,
) -> None:  # fmt: skip
    """Put each row, and its weight, on the lists of its best experts. A tie goes to the first.

    A weight is a softmax: over the chosen experts if `normalised`, and otherwise over them all.
    """
    experts = len(counts)
    best, taken = np.empty(per_token, np.int64), np.zeros(experts, np.bool_)
    for expert in range(experts):
        counts[expert] = 0
    for row, score in enumerate(scores):
        for place in range(per_token):
            found = -1
            for expert in range(experts):
                if not taken[expert] and (found < 0 or score[expert] > score[found]):
                    found = expert
            best[place], taken[found] = found, True
        top, total = score[best[0]], np.float32(0)
        for expert in range(experts):
            if taken[expert] or not normalised:
                total += exp_of(score[expert] - top)
        for place in range(per_token):
            expert = int(best[place])
            rows[expert, counts[expert]] = row
            weights[expert, counts[expert]] = exp_of(score[expert] - top) / total
            counts[expert] += 1
            taken[expert] = False


@row_kernel
def gather(out: ndarray, x: ndarray, rows: ndarray) -> None:
    """out = x[rows]"""
    for at in prange(len(out)):
        source, target = x[rows[at]], out[at]
        for i in range(len(target)):
            target[i] = source[i]


@row_kernel
def add(x: ndarray, rows: ndarray, weights: ndarray, out: ndarray) -> None:
    """out[rows] += weights * x. No row is named twice, so no two threads write to one."""
    for at in prange(len(x)):
        source, target, weight = x[at], out[rows[at]], weights[at]
        for i in range(len(target)):
            target[i] += weight * source[i]


class CpuRouting:
    """The router's product is day 11's, whatever the kernel set does with other matrices."""

    add = staticmethod(add)

    def __init__(self, experts: Experts, max_tokens: int) -> None:
        self.experts = experts
        self.scores = reserve((max_tokens, experts.total), np.float32)
        self.counts = np.zeros(experts.total, np.int32)
        self.rows = reserve((experts.total, max_tokens), np.int32)
        self.weights = reserve((experts.total, max_tokens), np.float32)
        x, rows = np.zeros((MANY_ROWS, 1), np.float32), np.arange(MANY_ROWS, dtype=np.int32)
        trials = [partial(gather, x[:n], x, rows) for n in (1, MANY_ROWS)]
        call_all(trials + [partial(add, x[:n], rows, x[:, 0].copy(), x) for n in (1, MANY_ROWS)])

    def pack(self, router: ndarray) -> ndarray:
        values = router if router.dtype == np.uint16 else to_float32(router)  # both are exact
        panels = reserve(packed.packed_shape(*router.shape), values.dtype)
        packed.pack(values, panels)
        # Run once, so that no request waits for the compiler.
        call_all([partial(self.route, reserve((1, router.shape[1]), np.float32), panels)])
        return panels

    def route(self, x: ndarray, router: ndarray) -> list[tuple[int, ndarray, ndarray]]:
        scores, rows, weights = self.scores[: len(x)], self.rows, self.weights
        packed.matmul(x, router, scores)
        choose(scores, self.experts.per_token, self.experts.normalised, self.counts, rows, weights)
        return [(e, rows[e, :n], weights[e, :n]) for e, n in enumerate(self.counts.tolist()) if n]

    def gather(self, x: ndarray, rows: ndarray, out: ndarray) -> None:
        gather(out, x, rows)  # a row kernel takes threads by the length of its first argument
