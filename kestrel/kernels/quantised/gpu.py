"""Quantised weights on a GPU: a tile is widened in registers, and then multiplied (appendix 32).

Only the weights are quantised, to the codes that a CPU would have. The inputs stay floats.
This has been interpreted and compiled, and has never run on a card.
"""

import copy
from typing import Any, Self

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from kestrel.base.rounding import cdiv
from kestrel.kernels.floats import as_array
from kestrel.kernels.interface import Array
from kestrel.kernels.quantised import product as on_cpu
from kestrel.kernels.quantised.format import GROUP, VERSION, Quantised, panels_shape
from kestrel.kernels.quantised.instructions import LANES
from kestrel.kernels.quantised.kernel_set import Widths, fill_panels
from kestrel.kernels.triton.kernel_set import TritonKernels


@triton.jit
def weights_at(
    panels: tensor, n: tensor, k: tensor, WORDS: constexpr, LANES: constexpr, BITS: constexpr
) -> tensor:
    """The weight of each output n and input k, in float32. format.py describes the panels."""
    panel, lane, quad = panels + (n // LANES).to(tl.int64) * WORDS, n % LANES, k // 4 % 8
    record = panel + k // 32 * (LANES // 4 + BITS * LANES)
    vectors, byte = record + LANES // 4 + lane, k % 4 * 8
    if BITS == 8:
        code = tl.load(vectors + quad * LANES) >> byte & 255
    else:
        code = tl.load(vectors + quad // 2 * LANES) >> byte + quad % 2 * 4 & 15
        if BITS > 4:
            top = tl.load(vectors + (4 + quad * (BITS - 4) // 8) * LANES)
            code |= (top >> byte + quad * (BITS - 4) % 8 & (1 << BITS - 4) - 1) << 4
    root = tl.load(record + lane // 4) << 24 - lane % 4 * 8 >> 24
    scale = tl.load(panel + WORDS - LANES + lane).to(tl.float32, bitcast=True)
    return ((code - (1 << BITS - 1)) * root * tl.abs(root)).to(tl.float32) * scale


@triton.jit
def product(
    x: tensor, panels: tensor, out: tensor, rows: int, INPUTS: constexpr, OUTPUTS: constexpr,
    WORDS: constexpr, LANES: constexpr, BITS: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """Day 13's tiled product. Each turn of its loop takes one group."""
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None].to(tl.int64)
    n = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, INPUTS, 32):
        k = start + tl.arange(0, 32)
        inputs = tl.load(x + row * INPUTS + k[None, :], (row < rows) & (k[None, :] < INPUTS), 0.0)
        weights = weights_at(panels, tl.minimum(n, OUTPUTS - 1), k[:, None], WORDS, LANES, BITS)
        sums = tl.dot(inputs, weights.to(inputs.dtype), sums, input_precision="ieee")
    tl.store(out + row * OUTPUTS + n, sums, (row < rows) & (n < OUTPUTS))


@triton.jit
def embed(
    panels: tensor, token_ids: tensor, out: tensor, WIDTH: constexpr,
    WORDS: constexpr, LANES: constexpr, BITS: constexpr, TILE: constexpr,
) -> None:  # fmt: skip
    """out = table[token_ids]"""
    row, k = tl.program_id(0), tl.program_id(1) * TILE + tl.arange(0, TILE)
    values = weights_at(
        panels, tl.load(token_ids + row), tl.minimum(k, WIDTH - 1), WORDS, LANES, BITS
    )
    tl.store(out + row * WIDTH + k, values, k < WIDTH)


class QuantisedTriton(Widths, TritonKernels):
    """The Triton set, with matrices that the CPU quantises as they load."""

    def __init__(self, dtype: torch.dtype | str, device: str, quantization: str) -> None:
        super().__init__(dtype, device)
        self.quantization = quantization
        self.numerics += f"/{quantization}-{VERSION}"

    def pack(self, weight: Array) -> Any:
        bits = self.bits_for(weight)
        panels = np.zeros(panels_shape((len(weight), weight.shape[1]), bits, LANES), np.float32)
        fill_panels(as_array(weight), bits, panels)
        return Quantised(torch.from_numpy(panels.view(np.int32)).to(self.device), bits)

    def matmul(self, x: Tensor, weight: Any, out: Tensor) -> None:
        rows, outputs = out.shape
        tall = 64 if rows > 16 and self.tensor_cores else 16
        self.launch(
            product, (cdiv(outputs, GROUP), cdiv(rows, tall)), x, weight.panels, out, rows,
            INPUTS=x.shape[1], OUTPUTS=outputs, **_layout(weight), ROWS=tall, COLUMNS=GROUP,
        )  # fmt: skip

    def embed(self, table: Any, token_ids: Tensor, out: Tensor) -> None:
        rows, width = out.shape
        grid, arguments = (rows, cdiv(width, 256)), (table.panels, token_ids, out)
        self.launch(embed, grid, *arguments, WIDTH=width, **_layout(table), TILE=256)

    def of_each_width(self) -> list[Self]:
        """For checking: a set for each number of bits that a model's matrices may get."""
        sets = []
        for bits in (4, 5, 6) if self.quantization == "int4" else (8,):
            sets.append(copy.copy(self))
            sets[-1].quantization = f"int{bits}"
        return sets

    def rounded(self, weight: Tensor) -> Tensor:
        """For checking: the values that a matrix's codes stand for, as the CPU reads them."""
        (panels, bits), values = self.pack(weight), np.empty(weight.shape, np.float32)
        rows = np.arange(len(weight), dtype=np.int32)
        on_cpu.embed(panels.cpu().numpy().view(np.float32), bits, rows, values)
        return torch.from_numpy(values)


def _layout(matrix: Quantised) -> dict[str, int]:
    return {"WORDS": matrix.panels.shape[1], "LANES": LANES, "BITS": matrix.bits}
