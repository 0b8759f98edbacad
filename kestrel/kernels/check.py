"""Hold each kernel of a set to the reference, on random inputs of awkward sizes (day 21)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from kestrel.base.rounding import cdiv
from kestrel.kernels.floats import dtype_name
from kestrel.kernels.interface import Array, Kernels, Span, make_batch
from kestrel.kernels.reference import ReferenceKernels

# Relative error that rounding alone explains: a few times the type's own precision.
TOLERANCE = {torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
INT8_TOLERANCE = 2e-2
Rounding = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Shape:
    q_heads: int = 6
    kv_heads: int = 2
    head_dim: int = 64
    block_size: int = 16
    width: int = 200
    # Each sequence's tokens already cached, and its tokens in the step under test.
    sequences: tuple[tuple[int, int], ...] = ((0, 1), (300, 1), (15, 1), (0, 70), (37, 30), (5, 1))
    rows: int = 23  # for the kernels that treat each row alone


def torch_dtype(kernels: Kernels) -> torch.dtype:
    return getattr(torch, dtype_name(kernels.dtype))


def errors(
    kernels: Kernels, shape: Shape = Shape(), rounded: Rounding | None = None
) -> dict[str, float]:
    """For each kernel, the norm of the error over the norm of the right answer.

    That is worked out on the CPU. `rounded` gives the weights that a quantised set really holds.
    """
    dtype = torch_dtype(kernels)
    right = dict(_outputs(ReferenceKernels(torch.float32), shape, dtype, rounded))
    return {
        name: float((found - right[name]).norm() / right[name].norm())
        for name, found in _outputs(kernels, shape, dtype)
    }


class _Data:
    """Seeded inputs that `dtype` holds exactly, and outputs that start as NaN."""

    def __init__(self, kernels: Kernels, dtype: torch.dtype, rounded: Rounding | None) -> None:
        self.kernels, self.dtype, self.random = kernels, dtype, np.random.default_rng(0)
        self.rounded = rounded or torch.clone

    def tensor(self, *shape: int) -> torch.Tensor:
        return torch.tensor(self.random.normal(size=shape)).to(self.dtype).float()

    def constant(self, *shape: int) -> Array:
        return self.kernels.upload(self.tensor(*shape).numpy())

    def indices(self, count: int, below: int) -> Array:
        return self.kernels.upload(self.random.integers(below, size=count, dtype=np.int32))

    def input(self, rows: int, columns: int, wide: bool = False) -> Array:
        buffer = self.kernels.buffer(rows, columns, wide)
        buffer[:] = self.constant(rows, columns)
        return buffer

    def output(self, rows: int, columns: int, wide: bool = False) -> Array:
        buffer = self.kernels.buffer(rows, columns, wide)
        buffer[:] = float("nan")
        return buffer


def _outputs(
    k: Kernels, shape: Shape, dtype: torch.dtype, rounded: Rounding | None = None
) -> Iterator[tuple[str, torch.Tensor]]:
    data = _Data(k, dtype, rounded)
    for name, array in (*_row_kernels(k, shape, data), ("attention", _attention(k, shape, data))):
        yield name, torch.as_tensor(array).cpu().double()


def _row_kernels(k: Kernels, shape: Shape, data: _Data) -> Iterator[tuple[str, Array]]:
    rows, width, outputs = shape.rows, shape.width, shape.width + 37
    matrix = k.pack(data.rounded(data.tensor(outputs, width)))
    k.embed(matrix, data.indices(rows, outputs), out := data.output(rows, width, wide=True))
    yield "embed", out
    k.take_rows(data.input(rows, width), data.indices(5, rows), out := data.output(5, width))
    yield "take_rows", out
    for wide in (False, True):
        k.matmul(data.input(rows, width), matrix, out := data.output(rows, outputs, wide))
        yield "matmul" + "_wide" * wide, out
    x, scale = data.input(rows, width, wide=True), data.constant(width)
    k.rms_norm(x, None, scale, 0.01, out := data.output(rows, width))
    yield "rms_norm", out
    k.rms_norm(x, data.input(rows, width, wide=True), scale, 0.01, out := data.output(rows, width))
    yield "add_rms_norm", out
    yield "residual", x
    k.swiglu(data.input(rows, 2 * width), out := data.output(rows, width))
    yield "swiglu", out
    count, dim = shape.q_heads + shape.kv_heads, shape.head_dim
    k.norm_heads(heads := _heads(shape, data, rows), data.constant(count, dim), 0.01)
    yield "norm_heads", heads
    k.rope(heads := _heads(shape, data, rows), count, data.indices(rows, 9), data.constant(9, dim))
    yield "rope", heads


def _heads(shape: Shape, data: _Data, rows: int) -> Array:
    count = shape.q_heads + 2 * shape.kv_heads
    return data.input(rows, count * shape.head_dim).reshape(rows, count, shape.head_dim)


def _attention(k: Kernels, shape: Shape, data: _Data) -> Array:
    """Shuffled blocks in a pool full of NaN, so that one read out of place spoils the answer."""
    size = shape.block_size
    needs = [cdiv(old + new, size) for old, new in shape.sequences]
    tables = np.split(data.random.permutation(sum(needs)), np.cumsum(needs)[:-1])
    kv = k.new_kv((1, 2, shape.kv_heads, sum(needs), size, shape.head_dim))
    poison = np.full_like(k.copy_block(kv, 0)(), 0xFF)
    for block in range(sum(needs)):
        k.fill_block(kv, block, poison)
    pairs = list(zip(shape.sequences, tables, strict=True))
    before = [Span([0] * old, 0, table.tolist(), False) for (old, _), table in pairs if old]
    now = [Span([0] * new, old, table.tolist(), True) for (old, new), table in pairs]
    for spans in filter(None, (before, now)):
        batch = make_batch(spans, size).map(k.upload)
        heads = _heads(shape, data, len(batch.slots))
        k.write_kv(heads, batch.slots, kv[0])
    out = data.output(len(heads), shape.q_heads * shape.head_dim)
    k.attention(heads, kv[0], batch, out.reshape(len(heads), shape.q_heads, -1))
    return out
