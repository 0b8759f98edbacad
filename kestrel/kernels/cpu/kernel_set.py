"""The numba kernels behind the engine's interface (day 21).

Weights and KV are bf16 or float32. Activations and sums are always float32.
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.base.limits import within_quota
from kestrel.base.rounding import round_up
from kestrel.kernels.cpu import attention as paged
from kestrel.kernels.cpu import fused
from kestrel.kernels.cpu import matmul as packed
from kestrel.kernels.cpu.matvec import matvec
from kestrel.kernels.cpu.storage import FloatKV, KVFormat, reserve
from kestrel.kernels.cpu.target import MANY_ROWS, PATH
from kestrel.kernels.cpu.warming import call_all
from kestrel.kernels.floats import as_array, dtype_name, to_bfloat16, to_float32
from kestrel.kernels.interface import Array, Batch, Span, make_batch

HUGE_PAGE, ARENA = 2 << 20, 64 << 20


def usable_cpus(quota_file: Path | None = None) -> int:
    """The threads that numba allows, or as many as a container's quota pays for."""
    return within_quota(numba.config.NUMBA_NUM_THREADS, quota_file)


class CpuKernels:
    """The kernel set that numba compiles for this CPU."""

    device = "cpu"
    numerics = f"cpu-2/{PATH}"
    dtypes: tuple[str, ...] = "bfloat16", "float32"
    depth = 2  # a packed matrix's inputs are padded to a multiple of this

    def __init__(
        self, dtype: Any = "bfloat16", threads: int | None = None, kv: KVFormat | None = None
    ) -> None:
        self.dtype = dtype_name(dtype)
        if self.dtype not in self.dtypes:
            raise ValueError(f"These CPU kernels take {' or '.join(self.dtypes)}, not {dtype}.")
        self._stored = np.dtype(np.uint16 if self.dtype == "bfloat16" else np.float32)
        self.kv: KVFormat = kv or FloatKV(self._stored)
        self.numerics += self.kv.numerics
        self.kv_cache_dtype = self.kv.name
        self._arena = np.empty(0, np.uint8)
        self.threads = min(threads or usable_cpus(), numba.config.NUMBA_NUM_THREADS)
        # OpenMP's threads spin between kernels, so they start in microseconds. On macOS, though,
        # numba's OpenMP and PyTorch's are two libraries, which can crash in one process.
        if numba.config.THREADING_LAYER == "default":
            first = ["omp", "tbb"] if sys.platform != "darwin" else ["tbb", "workqueue"]
            rest = {"omp", "tbb", "workqueue"}.difference(first)
            numba.config.THREADING_LAYER_PRIORITY = [*first, *rest]
        self.warm_up()

    def pack(self, weight: Array) -> ndarray:
        shape = packed.packed_shape(len(weight), round_up(weight.shape[1], self.depth))
        panels = self.allocate(math.prod(shape) * self._stored.itemsize).view(self._stored)
        values = (to_bfloat16 if self.dtype == "bfloat16" else to_float32)(as_array(weight))
        packed.pack(values, panels := panels.reshape(shape))
        return panels

    def allocate(self, size: int) -> ndarray:
        """Matrices go side by side on huge pages: decode would miss the TLB on every small one."""
        if size > len(self._arena):
            room = round_up(max(size, ARENA), HUGE_PAGE)
            self._arena = reserve((room,), np.uint8, huge_pages=True)
        taken, self._arena = self._arena[:size], self._arena[size:]
        return taken

    def upload(self, array: ndarray) -> ndarray:
        return array

    def buffer(self, rows: int, columns: int, wide: bool = False) -> ndarray:
        return reserve((rows, columns), np.float32)

    def new_kv(self, shape: tuple[int, ...]) -> Array:
        return self.kv.new(shape)

    def copy_block(self, kv: Array, block: int) -> Callable[[], ndarray]:
        return self.kv.copy_block(kv, block)

    def fill_block(self, kv: Array, block: int, data: ndarray) -> None:
        self.kv.fill_block(kv, block, data)

    def embed(self, table: ndarray, token_ids: ndarray, out: ndarray) -> None:
        numba.set_num_threads(self.threads)  # per calling thread, and every pass starts here
        packed.embed(table, token_ids, out)

    def take_rows(self, x: ndarray, rows: ndarray, out: ndarray) -> None:
        x.take(rows, axis=0, out=out)

    def matmul(self, x: ndarray, weight: ndarray, out: ndarray) -> None:
        lone = len(x) == 1 and PATH != "avx512"  # there a panel is four times as wide already
        (matvec if lone else packed.matmul)(x, weight, out)

    def write_kv(self, heads: ndarray, slots: ndarray, cache: Array) -> None:
        self.kv.write(heads, slots, cache)

    def attention(self, heads: ndarray, cache: Array, batch: Batch, out: ndarray) -> None:
        paging = batch.positions, batch.starts, batch.block_tables
        self.paged_attention(heads, *self.kv.with_scales(cache), *paging, self.threads, out)

    paged_attention = staticmethod(paged.attention)
    rms_norm = staticmethod(fused.rms_norm)
    norm_heads = staticmethod(fused.norm_heads)
    rope = staticmethod(fused.rope)
    swiglu = staticmethod(fused.swiglu)

    def warm_up(self) -> None:
        """Run everything once, so that no request waits for the compiler. Later starts load it."""
        call_all([*self._trial_calls(1), *self._trial_calls(MANY_ROWS)])

    def trial_matrix(self) -> ndarray:
        return np.zeros(packed.packed_shape(6, self.depth), self._stored)

    def _trial_calls(self, rows: int) -> list[Callable[[], object]]:
        x, wide = self.buffer(rows, 2), self.buffer(rows, 6)
        heads, cache = wide.reshape(rows, 3, 2), self.new_kv((1, 2, 1, 1, rows, 2))[0]
        batch = make_batch([Span([0] * rows, 0, [0], True)], rows)
        matrix = self.trial_matrix()
        return [
            lambda: self.embed(matrix, batch.token_ids, x),
            lambda: self.rms_norm(x, None, x[0], 1.0, x),
            lambda: self.rms_norm(x, x, x[0], 1.0, x),
            lambda: self.matmul(x, matrix, wide),
            lambda: self.norm_heads(heads, x[:1], 1.0),
            lambda: self.rope(heads, 2, batch.positions, x),
            lambda: self.write_kv(heads, batch.slots, cache),
            lambda: self.attention(heads, cache, batch, x.reshape(rows, 1, 2)),
            lambda: self.swiglu(wide, self.buffer(rows, 3)),
        ]
