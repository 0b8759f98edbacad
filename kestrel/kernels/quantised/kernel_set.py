"""The numba kernel sets that hold weights, KV or both in fewer bits (appendix 32).

Each class changes only its own kernels, so it can go on top of any CPU set.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy import ndarray

from kestrel.base.rounding import cdiv
from kestrel.kernels.cpu.kernel_set import CpuKernels, reserve
from kestrel.kernels.cpu.turns import TURN
from kestrel.kernels.interface import Batch
from kestrel.kernels.quantised import kv
from kestrel.kernels.quantised.format import GROUP, VERSION, Quantised, Shape, panels_shape, widths
from kestrel.kernels.quantised.integers import LANES
from kestrel.kernels.quantised.product import embed, products
from kestrel.kernels.quantised.recall import recalled_roots
from kestrel.kernels.quantised.rounding import lay_out, quantise

AT_ONCE = 1 << 17  # weights widened to float32 together. Larger pieces leave holes in the heap.


def fill_panels(weight: torch.Tensor, bits: int, panels: ndarray) -> None:
    """Quantise a matrix into zeroed panels, a stretch of its outputs at a time."""
    groups, stretch = cdiv(weight.shape[1], GROUP), LANES * cdiv(AT_ONCE // LANES, weight.shape[1])
    with recalled_roots(weight, bits) as all_roots:
        for first in range(0, len(weight), stretch):
            rows = weight[first : first + stretch].float().contiguous().numpy()
            codes = np.empty((len(rows), groups * GROUP), np.int8)
            roots, scales = all_roots[first : first + stretch], np.empty(len(rows), np.float32)
            with TURN:  # a GPU's set comes here too
                quantise(rows, bits, codes, roots, scales)
            lay_out(codes, roots, scales, bits, panels[first // LANES :])


class Widths:
    """Remembers how many bits each of a model's matrices gets."""

    quantization: str
    _widths: Mapping[Shape, int] = {}

    def plan_for(self, shapes: Mapping[str, Shape]) -> None:
        """The loader calls this first, with the shape of each kind of matrix."""
        self._widths = widths(self.quantization, shapes)

    def bits_for(self, weight: torch.Tensor) -> int:
        return self._widths.get((len(weight), weight.shape[1]), int(self.quantization[3:]))


class QuantisedWeights(Widths, CpuKernels):
    """Inputs are rounded to 8 bits too, so that the product is one of whole numbers."""

    def pack(self, weight: torch.Tensor) -> Any:
        bits = self.bits_for(weight)
        shape = panels_shape((len(weight), weight.shape[1]), bits, LANES)
        matrix = Quantised(
            self.allocate(4 * math.prod(shape)).view(np.float32).reshape(shape), bits
        )
        numba.set_num_threads(self.threads)
        fill_panels(weight, bits, matrix.panels)
        for product in products(bits):  # so that no request waits for the compiler
            if not product.signatures:  # type: ignore[attr-defined]
                x, out = self.buffer(1, weight.shape[1]), self.buffer(1, 1)
                product(x, matrix.panels[:1], self.threads, out)
        return matrix

    def embed(self, table: Any, token_ids: ndarray, out: ndarray) -> None:
        numba.set_num_threads(self.threads)
        embed(*table, token_ids, out)

    def matmul(self, x: ndarray, weight: Any, out: ndarray) -> None:
        products(weight.bits)[len(x) > 1](x, weight.panels, self.threads, out)

    def trial_matrix(self) -> Any:
        bits = 8 if self.quantization == "int8" else 6  # every int4 model's table has 6
        return Quantised(np.zeros(panels_shape((6, 2), bits, LANES), np.float32), bits)


class Layer(NamedTuple):
    """One layer's KV."""

    codes: ndarray
    scales: ndarray


class ByteKV(CpuKernels):
    """A block is its codes, and then its scales."""

    def new_kv(self, shape: tuple[int, ...]) -> Any:
        codes = reserve(math.prod(shape)).view(np.int8).reshape(shape)
        scales = reserve(4 * math.prod(shape[:-1])).view(np.float32).reshape(shape[:-1])
        return _Layers(codes, scales)

    def copy_block(self, kv: Any, block: int) -> Callable[[], ndarray]:
        parts = [whole[:, :, :, block].view(np.uint8).ravel() for whole in (kv.codes, kv.scales)]
        return np.concatenate(parts).ravel

    def fill_block(self, kv: Any, block: int, data: ndarray) -> None:
        codes, scales = kv.codes[:, :, :, block], kv.scales[:, :, :, block]
        codes[...] = data[: codes.size].view(np.int8).reshape(codes.shape)
        scales[...] = data[codes.size :].view(np.float32).reshape(scales.shape)

    def write_kv(self, heads: ndarray, slots: ndarray, cache: Any) -> None:
        kv.write_kv(heads, slots, *cache)

    def attention(self, heads: ndarray, cache: Any, batch: Batch, out: ndarray) -> None:
        paging = batch.positions, batch.starts, batch.block_tables
        kv.attention(heads, *cache, *paging, self.threads, out)


class _Layers(list[Layer]):
    def __init__(self, codes: ndarray, scales: ndarray) -> None:
        super().__init__(map(Layer, codes, scales))
        self.codes, self.scales = codes, scales


def narrowed(base: type[CpuKernels], quantization: str | None, byte_kv: bool) -> type[CpuKernels]:
    """`base`, with quantised weights or KV. Each changes the bits, and so the `numerics` id."""
    on_top = {ByteKV: "kv-int8"} if byte_kv else {}
    on_top |= {QuantisedWeights: quantization} if quantization else {}  # type: ignore[dict-item]
    numerics = "/".join([base.numerics, *(f"{name}-{VERSION}" for name in on_top.values())])
    fields = {"numerics": numerics, "quantization": quantization}
    fields["kv_cache_dtype"] = "int8" if byte_kv else "auto"
    return type(f"Narrowed{base.__name__}", (*on_top, base), fields) if on_top else base
