"""The Triton kernels behind the engine's interface: grids, tiles and launches (day 21).

Matrix products go to cuBLAS, which uses a T4's tensor cores where Triton's `dot` does not.
With TRITON_INTERPRET=1 the same kernels run on a CPU, slowly, in float32 or float16.
"""

import os
from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor

from kestrel.base.rounding import cdiv
from kestrel.kernels.interface import Batch
from kestrel.kernels.reference import TorchMemory
from kestrel.kernels.triton import attention, fused

COLUMNS = 1024  # per program, in kernels that treat each column alone
HEAD_ROWS = 8  # heads per program, in kernels that treat each head alone
MAX_SPLITS = 64


def padded(size: int, least: int = 16) -> int:
    """The next power of two. Tensor cores work on 16 rows, and `tl.dot` sums at least 16 terms."""
    return max(least, 1 << (size - 1).bit_length())


class TritonKernels(TorchMemory):
    """The kernel set for an NVIDIA GPU."""

    prefill, decode = attention.prefill, attention.decode  # a subclass may have its own

    def __init__(self, dtype: torch.dtype | str, device: torch.device | str = "cuda") -> None:
        super().__init__(dtype, device)
        if self.device.type == "cuda":
            card = torch.cuda.get_device_properties(self.device)
            name, self.multiprocessors = card.name, card.multi_processor_count
            self.arch = 10 * card.major + card.minor
        else:
            name, self.multiprocessors, self.arch = "interpreter", 4, 80
        if self.arch < 75:
            raise ValueError(f"{name} is older than a T4, too old for Triton. Use device='cpu'.")
        if self.dtype == torch.bfloat16 and self.arch < 80:
            raise ValueError(f"{name} has no bfloat16 arithmetic. Use dtype='float16'.")
        self.numerics = f"triton-1/{name}/triton-{triton.__version__}/torch-{torch.__version__}"
        self._scratch: WeakKeyDictionary[Any, dict[int, list[Tensor]]] = WeakKeyDictionary()

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: int) -> None:
        """Every launch passes through here, so that a subclass can count or compile them."""
        if self.device.type != "cuda" and (
            os.environ.get("TRITON_INTERPRET") != "1" or self.dtype == torch.bfloat16
        ):
            raise ValueError("Off a GPU, Triton needs TRITON_INTERPRET=1, and float32 or float16.")
        kernel[grid](*arguments, **constants, enable_fp_fusion=True)  # the default varies

    def matmul(self, x: Tensor, weight: Tensor, out: Tensor) -> None:
        if out.dtype == x.dtype:
            torch.mm(x, weight.T, out=out)
        elif x.is_cuda:  # cuBLAS sums in float32 anyway, so a wide result is only not rounded
            torch.mm(x, weight.T, out_dtype=out.dtype, out=out)
        else:
            torch.mm(x.float(), weight.float().T, out=out)

    def embed(self, table: Tensor, token_ids: Tensor, out: Tensor) -> None:
        self._by_columns(fused.embed, table, token_ids, out)

    def swiglu(self, gate_up: Tensor, out: Tensor) -> None:
        self._by_columns(fused.swiglu, gate_up, out)

    def rms_norm(
        self, x: Tensor, add: Tensor | None, scale: Tensor, eps: float, out: Tensor
    ) -> None:
        rows, width = x.shape
        # Spare warps would hold copies of the row, and one could write x before another read it.
        warps = min(cdiv(padded(width), 256), 16)
        self.launch(
            fused.rms_norm, (rows,), x, add, scale, out, eps,
            WIDTH=width, TILE=padded(width), num_warps=warps,
        )  # fmt: skip

    def norm_heads(self, heads: Tensor, scales: Tensor, eps: float) -> None:
        self._by_heads(fused.norm_heads, len(scales), heads, scales, eps)

    def rope(self, heads: Tensor, count: int, positions: Tensor, angles: Tensor) -> None:
        self._by_heads(fused.rope, count, heads, positions, angles)

    def write_kv(self, heads: Tensor, slots: Tensor, cache: Tensor) -> None:
        _, kv_heads, blocks, block_size, _ = cache.shape
        self._by_heads(attention.write_kv, 2 * kv_heads, heads, slots, cache, blocks * block_size)

    def attention(self, heads: Tensor, cache: Tensor, batch: Batch, out: Tensor) -> None:
        _, kv_heads, blocks, block_size, dim = cache.shape
        q_heads, tables, singles = out.shape[1], batch.block_tables, batch.singles
        paging = tables, blocks * block_size, tables.stride(0)
        shape = dict(
            Q_HEADS=q_heads, KV_HEADS=kv_heads, DIM=dim, TILE=padded(dim), BLOCK=block_size
        )
        if singles:
            splits = self.splits(singles * kv_heads)
            parts, log_sums = self.scratch(cache, singles * q_heads * splits)
            self.launch(
                self.decode, (splits, kv_heads, singles),
                heads, cache, parts, log_sums, batch.positions, *paging,
                **shape, **self.decode_tiles(q_heads // kv_heads),
            )  # fmt: skip
            self.launch(
                attention.merge, (singles * q_heads,), parts, log_sums, out, splits,
                DIM=dim, TILE=padded(dim), ROWS=padded(splits),
            )  # fmt: skip
        if others := len(tables) - singles:
            tiles = self.prefill_tiles()
            self.launch(
                self.prefill, (cdiv(batch.longest, tiles["ROWS"]), q_heads, others),
                heads, cache, out, batch.positions, batch.starts, *paging, singles,
                **shape, **tiles,
            )  # fmt: skip

    def scratch(self, cache: Tensor, rows: int) -> list[Tensor]:
        """Room for each split's answer and its weight, so that a recorded step allocates nothing.

        A graph may hold its address, so it lasts as long as the KV. Engines that share this set
        have their own KV, and so their own scratch.
        """
        kept, rows = self._scratch.setdefault(cache.untyped_storage(), {}), padded(rows)
        if rows not in kept:
            kept[rows] = [self.buffer(rows, width, wide=True) for width in (cache.shape[-1], 1)]
        return kept[rows]

    @property
    def tensor_cores(self) -> bool:
        """Without them `tl.dot` keeps its operands in registers, so tiles must be small."""
        return self.arch >= 80 and self.dtype != torch.float32

    def splits(self, programs: int) -> int:
        """Cut each context until every SM has several programs to switch between."""
        return min(MAX_SPLITS, cdiv(4 * self.multiprocessors, programs))

    def decode_tiles(self, group: int) -> dict[str, int]:
        """`group` queries share each KV head."""
        if self.tensor_cores:
            return dict(ROWS=padded(group), KEYS=64, num_warps=4, num_stages=3)
        # Here a row of padding costs as much as a real one. Each thread gets one score.
        rows = padded(group, least=2)
        return dict(ROWS=rows, KEYS=32, num_warps=min(rows, 16), num_stages=1)

    def prefill_tiles(self) -> dict[str, int]:
        if self.tensor_cores:
            return dict(ROWS=64, KEYS=32, num_warps=4, num_stages=3)
        return dict(ROWS=16, KEYS=16, num_warps=8, num_stages=1)

    def _by_columns(self, kernel: Any, *arguments: Tensor) -> None:
        rows, width = arguments[-1].shape
        self.launch(kernel, (rows, cdiv(width, COLUMNS)), *arguments, WIDTH=width, TILE=COLUMNS)

    def _by_heads(self, kernel: Any, count: int, heads: Tensor, *arguments: Any) -> None:
        tokens, total, dim = heads.shape
        self.launch(
            kernel, (tokens, cdiv(count, HEAD_ROWS)), heads, *arguments,
            HEADS=total, COUNT=count, DIM=dim, ROWS=HEAD_ROWS, TILE=padded(dim),
        )  # fmt: skip
