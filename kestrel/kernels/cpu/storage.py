"""The memory that the numba kernels work on, and how KV is kept in it (day 21)."""

import math
import mmap
import os
import sys
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from kestrel.base.mapping import fresh_memory
from kestrel.kernels.cpu.attention import write_kv
from kestrel.kernels.cpu.target import kernel
from kestrel.kernels.interface import Array

OVERHANG = 256  # bytes past an array's end that a vector may read


def reserve(shape: tuple[int, ...], dtype: DTypeLike, huge_pages: bool = False) -> ndarray:
    """Zeros that start on a page, and take up no memory until they are written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = fresh_memory(size + OVERHANG)
    if sys.platform == "linux" and os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
        memory.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.uint8, size).view(dtype).reshape(shape)


@kernel
def on_a_line(size: int) -> ndarray:
    """Bytes for a kernel's own use. NumPy's may put every wide vector across two cache lines."""
    room = np.empty(size + 64, np.uint8)
    return room[64 - np.int64(room.ctypes.data) % 64 :][:size]


class KVFormat(Protocol):
    """What `CpuKernels` asks of the way its KV is kept."""

    name: str  # as `kv_cache_dtype` has it
    numerics: str  # what it adds to the kernel set's id

    def new(self, shape: tuple[int, ...]) -> Array: ...
    def copy_block(self, kv: Array, block: int) -> Callable[[], ndarray]: ...
    def fill_block(self, kv: Array, block: int, data: ndarray) -> None: ...
    def write(self, heads: ndarray, slots: ndarray, cache: Array) -> None: ...
    def with_scales(self, cache: Array) -> tuple[ndarray, ndarray | None]: ...


class FloatKV:
    """Keys and values in bf16 or float32, which need no scales."""

    name, numerics = "auto", ""
    write = staticmethod(write_kv)

    def __init__(self, stored: np.dtype) -> None:
        self.stored = stored

    def new(self, shape: tuple[int, ...]) -> ndarray:
        return reserve(shape, self.stored)

    def copy_block(self, kv: ndarray, block: int) -> Callable[[], ndarray]:
        return kv[:, :, :, block].copy().view(np.uint8).ravel

    def fill_block(self, kv: ndarray, block: int, data: ndarray) -> None:
        target = kv[:, :, :, block]
        target[...] = data.view(self.stored).reshape(target.shape)

    def with_scales(self, cache: ndarray) -> tuple[ndarray, None]:
        return cache, None
