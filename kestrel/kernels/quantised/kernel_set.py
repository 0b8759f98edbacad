"""The numba kernel set that holds its weights in fewer bits (appendix 32)."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from kestrel.base.rounding import cdiv
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.matrix_unit import SIDE, has_amx
from kestrel.kernels.cpu.proving import fastest
from kestrel.kernels.cpu.sets import require_right
from kestrel.kernels.cpu.storage import KVFormat
from kestrel.kernels.cpu.target import FEATURES
from kestrel.kernels.cpu.turns import TURN
from kestrel.kernels.floats import as_array, to_float32
from kestrel.kernels.interface import Array
from kestrel.kernels.quantised.amx import amx_product
from kestrel.kernels.quantised.balanced import Balanced
from kestrel.kernels.quantised.format import GROUP, VERSION, Quantised, Shape, panels_shape, widths
from kestrel.kernels.quantised.instructions import INSTRUCTION, LANES, PAIRED
from kestrel.kernels.quantised.product import Product, embed, products
from kestrel.kernels.quantised.recall import recalled_roots
from kestrel.kernels.quantised.rounding import lay_out, quantise

AT_ONCE = 1 << 17  # weights widened to float32 together. Larger pieces leave holes in the heap.


def fill_panels(weight: ndarray, bits: int, panels: ndarray) -> None:
    """Quantise a matrix into zeroed panels, a stretch of its outputs at a time."""
    groups, stretch = cdiv(weight.shape[1], GROUP), LANES * cdiv(AT_ONCE // LANES, weight.shape[1])
    with recalled_roots(weight, bits) as all_roots:
        for first in range(0, len(weight), stretch):
            rows = to_float32(weight[first : first + stretch])
            codes = np.empty((len(rows), groups * GROUP), np.int8)
            roots, scales = all_roots[first : first + stretch], np.empty(len(rows), np.float32)
            with TURN:  # a GPU's set comes here too
                quantise(rows, bits, codes, roots, scales)
            lay_out(codes, roots, scales, bits, panels[first // LANES :])


class Widths:
    """Remembers how many bits each of a model's matrices gets."""

    quantization: str
    _widths: Mapping[Shape, int] = {}
    balanced = Balanced  # the loader reads the checkpoint through this

    def plan_for(self, shapes: Mapping[str, Shape], depth: float = 0.5) -> None:
        """The loader calls this first and for each layer, with the shape of each kind of matrix."""
        self._widths = widths(self.quantization, shapes, depth)

    def bits_for(self, weight: Array) -> int:
        return self._widths.get((len(weight), weight.shape[1]), int(self.quantization[3:]))


def unproved_instructions(matrix_unit: bool = True) -> list[str]:
    """This CPU's instructions that have not yet run on real hardware."""
    arm = [name for name, need in (("sdot", "+dotprod"), ("i8mm", "+i8mm")) if need in FEATURES]
    return arm + ["amx"] * (matrix_unit and LANES == SIDE and has_amx())


def products_of(bits: int, instruction: str) -> tuple[Product, Product, Product]:
    """For one row, for fewer than a tile of the matrix unit, and for more."""
    if instruction == "amx":
        return *products(bits, INSTRUCTION), amx_product(bits)
    lone, several = products(bits, instruction)
    return lone, several, several


class QuantisedKernels(Widths, CpuKernels):
    """Inputs are rounded to 8 bits too, so that the product is one of whole numbers.

    `instruction` is one's name, or a function that chooses it for each width of code.
    """

    def __init__(
        self, quantization: str, dtype: Any = "bfloat16", threads: int | None = None,
        kv: KVFormat | None = None, instruction: str | Callable[[int], str] = INSTRUCTION,
    ) -> None:  # fmt: skip
        self.quantization, self._instruction = quantization, instruction
        self._products: dict[int, tuple[Product, Product, Product]] = {}
        super().__init__(dtype, threads, kv)
        self.numerics += f"/{quantization}-{VERSION}" + "-paired" * PAIRED

    def products_for(self, bits: int) -> tuple[Product, Product, Product]:
        if bits not in self._products:
            name = self._instruction(bits) if callable(self._instruction) else self._instruction
            self._products[bits] = products_of(bits, name)
        return self._products[bits]

    def pack(self, weight: Array) -> Any:
        bits = self.bits_for(weight)
        shape = panels_shape((len(weight), weight.shape[1]), bits, LANES)
        matrix = Quantised(
            self.allocate(4 * math.prod(shape)).view(np.float32).reshape(shape), bits
        )
        numba.set_num_threads(self.threads)
        fill_panels(as_array(weight), bits, matrix.panels)
        for product in self.products_for(bits):  # so that no request waits for the compiler
            if not product.signatures:  # type: ignore[attr-defined]
                x, out = self.buffer(1, weight.shape[1]), self.buffer(1, 1)
                product(x, matrix.panels[:1], self.threads, out)
        return matrix

    def embed(self, table: Any, token_ids: ndarray, out: ndarray) -> None:
        numba.set_num_threads(self.threads)
        embed(*table, token_ids, out)

    def matmul(self, x: ndarray, weight: Any, out: ndarray) -> None:
        product = self.products_for(weight.bits)[(len(x) > 1) + (len(x) >= SIDE)]
        product(x, weight.panels, self.threads, out)

    def trial_matrix(self) -> Any:
        bits = {"int4": 6}.get(self.quantization, int(self.quantization[3:]))  # the table's
        return Quantised(np.zeros(panels_shape((6, 2), bits, LANES), np.float32), bits)


def instruction_for(kernels: str, bits: int) -> str:
    """What `LLM(kernels=)` means for codes of that width. They all give the same bits."""
    if kernels == "cpu-amx":
        require_right("amx", INSTRUCTION, bits)
        return "amx"
    return fastest(INSTRUCTION, unproved_instructions(matrix_unit=kernels == "auto"), bits)
