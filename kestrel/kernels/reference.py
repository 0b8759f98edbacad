"""The kernel set in plain PyTorch: slow, short, and what the others are held to (day 18)."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kestrel.kernels.floats import as_tensor, dtype_name
from kestrel.kernels.interface import Array, Batch


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Dimension i of a head pairs with i + head_dim / 2. `cos` and `sin` have one entry a pair."""
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


class TorchMemory:
    """The part of a kernel set that holds data, for sets whose arrays are torch tensors."""

    def __init__(self, dtype: torch.dtype | str, device: torch.device | str = "cpu") -> None:
        self.dtype: torch.dtype = getattr(torch, dtype_name(dtype))
        self.device = torch.device(device)

    def pack(self, weight: Array) -> Tensor:
        return as_tensor(weight).to(self.device, self.dtype, copy=True)

    def upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def buffer(self, rows: int, columns: int, wide: bool = False) -> Tensor:
        dtype = torch.float32 if wide else self.dtype
        return torch.empty(rows, columns, dtype=dtype, device=self.device)

    def new_kv(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def copy_block(self, kv: Tensor, block: int) -> Callable[[], np.ndarray]:
        copy = kv[:, :, :, block].clone(memory_format=torch.contiguous_format)  # on the device
        return lambda: copy.cpu().view(torch.uint8).numpy().ravel()

    def fill_block(self, kv: Tensor, block: int, data: np.ndarray) -> None:
        target = kv[:, :, :, block]
        target.copy_(torch.tensor(data).view(self.dtype).view(target.shape))

    def take_rows(self, x: Tensor, rows: Tensor, out: Tensor) -> None:
        torch.index_select(x, 0, rows, out=out)


class ReferenceKernels(TorchMemory):
    """Computes in float32, and rounds only what it stores."""

    def __init__(self, dtype: torch.dtype | str, device: torch.device | str = "cpu") -> None:
        super().__init__(dtype, device)
        on_gpu = self.device.type == "cuda"
        path = torch.cuda.get_device_name() if on_gpu else torch.backends.cpu.get_cpu_capability()
        self.numerics = f"reference-1/torch-{torch.__version__}/{path}"

    def embed(self, table: Tensor, token_ids: Tensor, out: Tensor) -> None:
        out[:] = table[token_ids]

    def matmul(self, x: Tensor, weight: Tensor, out: Tensor) -> None:
        out[:] = x.float() @ weight.float().T

    def rms_norm(
        self, x: Tensor, add: Tensor | None, scale: Tensor, eps: float, out: Tensor
    ) -> None:
        if add is not None:
            x += add
        out[:] = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * scale

    def norm_heads(self, heads: Tensor, scales: Tensor, eps: float) -> None:
        chosen = heads[:, : len(scales)]
        self.rms_norm(chosen.float(), None, scales, eps, chosen)

    def rope(self, heads: Tensor, count: int, positions: Tensor, angles: Tensor) -> None:
        cos, sin = angles[positions, None].chunk(2, dim=-1)
        heads[:, :count] = apply_rope(heads[:, :count].float(), cos, sin)

    def swiglu(self, gate_up: Tensor, out: Tensor) -> None:
        gate, up = gate_up.float().chunk(2, dim=-1)
        out[:] = F.silu(gate) * up

    def write_kv(self, heads: Tensor, slots: Tensor, cache: Tensor) -> None:
        _, kv_heads, _, _, head_dim = cache.shape
        by_slot = cache.view(2 * kv_heads, -1, head_dim)
        by_slot[:, slots] = heads[:, -2 * kv_heads :].transpose(0, 1)

    def attention(self, heads: Tensor, cache: Tensor, batch: Batch, out: Tensor) -> None:
        _, query_heads, head_dim = out.shape
        starts = batch.starts.tolist()
        for table, first, end in zip(batch.block_tables, starts, starts[1:], strict=False):
            positions = batch.positions[first:end]
            length = int(positions[-1]) + 1
            context = cache[:, :, table].flatten(2, 3)[:, :, :length].float()
            keys, values = context.repeat_interleave(query_heads // cache.shape[1], dim=1)
            queries = heads[first:end, :query_heads].float().transpose(0, 1)
            scores = queries @ keys.mT / head_dim**0.5  # [heads, queries, length]
            future = torch.arange(length, device=self.device) > positions[:, None]
            weights = scores.masked_fill(future, -torch.inf).softmax(-1)
            out[first:end] = (weights @ values).transpose(0, 1)
