"""The numba kernels that hybrid models need beside a kernel set's own (appendix 35)."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from kestrel.kernels.cpu.attention import write_kv
from kestrel.kernels.cpu.storage import reserve
from kestrel.kernels.cpu.target import MANY_ROWS
from kestrel.kernels.cpu.warming import call_all
from kestrel.kernels.hybrid import recurrent, rows, window
from kestrel.kernels.hybrid.shapes import DeltaRule, StateBatch
from kestrel.kernels.interface import Batch, Span, make_batch


class CpuHybridKernels:
    """`ReferenceHybridKernels` says what each does."""

    numerics = "hybrid-cpu-1"

    def __init__(self, kernels: Any) -> None:
        self.plain, self.threads = kernels, kernels.threads  # `plain` runs full attention

    geglu = staticmethod(rows.geglu)
    sigmoid_gate = staticmethod(rows.sigmoid_gate)
    partial_rope = staticmethod(rows.partial_rope)

    def window_attention(
        self, heads: ndarray, cache: ndarray, size: int, batch: Batch, out: ndarray
    ) -> None:
        write_kv(heads, batch.slots, cache)
        paging = batch.positions, batch.starts, batch.block_tables
        window.window_attention(heads, cache, size, *paging, self.threads, out)

    def convolve(
        self, x: ndarray, taps: ndarray, gated: bool, batch: StateBatch, at: int, out: ndarray
    ) -> None:
        recurrent.convolve(x, taps, gated, batch.states, at, batch.reads, batch.writes, out)

    def delta_rule(
        self, qkv: ndarray, x: ndarray, rule: DeltaRule, batch: StateBatch, at: int, out: ndarray
    ) -> None:
        recurrent.delta_rule(qkv, x, *rule, batch.states, at, batch.reads, batch.writes, out)

    def new_states(self, slots: int, size: int) -> ndarray:
        return reserve((slots, size), np.float32, huge_pages=True)

    def copy_state(self, state: ndarray) -> Callable[[], ndarray]:
        return state.copy().view(np.uint8).ravel

    def fill_state(self, state: ndarray, data: ndarray) -> None:
        state[:] = data.view(np.float32)

    def warm_up(self, names: Iterable[str]) -> None:
        """Compile, or load, only the kernels that one model runs."""
        trials = self._trial_arguments(1), self._trial_arguments(MANY_ROWS)
        call_all([partial(getattr(self, name), *each[name]) for name in names for each in trials])

    def _trial_arguments(self, tokens: int) -> dict[str, tuple[Any, ...]]:
        x, qkv, wide = (self.plain.buffer(tokens, width) for width in (2, 6, 10))
        heads, cache = qkv.reshape(tokens, 3, 2), self.plain.new_kv((1, 2, 1, 1, tokens, 2))[0]
        batch = make_batch([Span([0] * tokens, 0, [0], True)], tokens)
        states = StateBatch(self.new_states(1, 2 * recurrent.STRIP), *[batch.token_ids] * 2)
        return {
            "geglu": (wide, self.plain.buffer(tokens, 5)),
            "sigmoid_gate": (x, x),
            "partial_rope": (heads, 2, batch.positions, x),
            "window_attention": (heads, cache, 2, batch, x.reshape(tokens, 1, 2)),
            "convolve": (qkv, x[:1], True, states, 0, x),
            "delta_rule": (qkv, wide, DeltaRule(1, 2, 2, x[0, :1], x[0], x[0], 1.0), states, 0, x),
        }
