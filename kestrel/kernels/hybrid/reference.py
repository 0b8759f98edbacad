"""The kernels of hybrid models in plain PyTorch, which is how a GPU runs them (appendix 35)."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kestrel.kernels.hybrid.shapes import DeltaRule, StateBatch
from kestrel.kernels.interface import Batch, Kernels
from kestrel.kernels.reference import ReferenceKernels, apply_rope


def segments(batch: StateBatch) -> Iterable[tuple[range, int, int]]:
    """Runs of rows between which no state need be stored, with the slots before and after."""
    reads, writes = batch.reads, batch.writes
    edges = np.flatnonzero((reads[1:] != writes[:-1]) | (writes[1:] != writes[:-1])) + 1
    for first, end in zip([0, *edges], [*edges, len(reads)], strict=True):
        yield range(first, end), int(reads[first]), int(writes[first])


class ReferenceHybridKernels:
    """Computes in float32. States are float32 whatever the weights are."""

    numerics = "hybrid-reference-1"

    def __init__(self, kernels: Kernels) -> None:
        # It runs full attention too: Triton's tiles were not sized for heads of 256.
        self.plain = ReferenceKernels(kernels.dtype, kernels.device)

    def geglu(self, gate_up: Tensor, out: Tensor) -> None:
        """out = gelu(left half of a row) * right half"""
        gate, up = gate_up.float().chunk(2, dim=-1)
        out[:] = F.gelu(gate, approximate="tanh") * up

    def sigmoid_gate(self, x: Tensor, gate: Tensor) -> None:
        x[:] = x * gate.float().sigmoid()

    def partial_rope(self, heads: Tensor, count: int, positions: Tensor, angles: Tensor) -> None:
        """RoPE on only as many of a head's first dimensions as `angles` has columns."""
        turned = heads[:, :count, : angles.shape[1]]
        turned[:] = apply_rope(turned.float(), *angles[positions, None].chunk(2, dim=-1))

    def window_attention(
        self, heads: Tensor, cache: Tensor, size: int, batch: Batch, out: Tensor
    ) -> None:
        """Store the KV. Then each query attends to the last `size` positions, its own included."""
        self.plain.write_kv(heads, batch.slots, cache)
        (_, query_heads, dim), block_size, starts = out.shape, cache.shape[3], batch.starts.tolist()
        for table, first, end in zip(batch.block_tables, starts, starts[1:], strict=False):
            here = batch.positions[first:end]
            seen = torch.arange(max(int(here[0]) + 1 - size, 0), int(here[-1]) + 1).to(here.device)
            context = cache[:, :, table[seen // block_size], seen % block_size].float()
            keys, values = context.repeat_interleave(query_heads // cache.shape[1], dim=1)
            scores = heads[first:end, :query_heads].float().transpose(0, 1) @ keys.mT / dim**0.5
            ages = here[:, None] - seen
            weights = scores.masked_fill((ages < 0) | (ages >= size), -torch.inf).softmax(-1)
            out[first:end] = (weights @ values).transpose(0, 1)

    def convolve(
        self, x: Tensor, taps: Tensor, gated: bool, batch: StateBatch, at: int, out: Tensor
    ) -> None:
        """If `gated`, a row of x is B, C and X, and out = C * conv(B * X). Else silu(conv(x))."""
        length, width = taps.shape
        history = batch.states[:, at : at + (length - 1) * width].unflatten(1, (length - 1, width))
        for rows, old, new in segments(batch):
            some = x[rows.start : rows.stop].float()
            latest = some[:, :width] * some[:, 2 * width :] if gated else some[:, :width]
            inputs = torch.cat([history[old], latest])
            sums = (inputs.unfold(0, length, 1) * taps.T).sum(-1)
            history[new] = inputs[len(rows) :]
            out[rows.start : rows.stop] = (
                sums * some[:, width : 2 * width] if gated else F.silu(sums)
            )

    def delta_rule(
        self, qkv: Tensor, x: Tensor, rule: DeltaRule, batch: StateBatch, at: int, out: Tensor
    ) -> None:
        """`qkv` has been convolved. After its inputs, a row of x has the gates z, b and a."""
        heads, keys = len(rule.rates), rule.key_heads * rule.key_dim
        shape = heads, rule.key_dim, rule.value_dim
        matrices = batch.states[:, at : at + np.prod(shape)].unflatten(1, shape)
        qk = qkv[:, : 2 * keys].float().unflatten(1, (-1, rule.key_dim))
        qk = qk * torch.rsqrt(qk.square().sum(-1, keepdim=True) + 1e-6)
        q, k = qk.repeat_interleave(heads // rule.key_heads, dim=1)[:, :, None].chunk(2, dim=1)
        v = qkv[:, 2 * keys :].float().unflatten(1, (heads, 1, -1))
        z, b, a = x[:, qkv.shape[1] :].float().split([out.shape[1], heads, heads], dim=1)
        decay = torch.exp(-rule.rates * F.softplus(a + rule.biases))[..., None, None]
        beta, read = b.sigmoid()[..., None, None], torch.empty_like(v)
        for rows, old, new in segments(batch):
            state = matrices[old]
            for row in rows:
                state = state * decay[row]
                state += k[row].mT * (beta[row] * (v[row] - k[row] @ state))
                read[row] = q[row] @ state
            matrices[new] = state
        self.plain.rms_norm(read / rule.key_dim**0.5, None, rule.norm, rule.eps, read)
        out[:] = read.flatten(1) * F.silu(z)

    def new_states(self, slots: int, size: int) -> Tensor:
        """Room for states, with undefined contents."""
        return self.plain.buffer(slots, size, wide=True)

    def copy_state(self, state: Tensor) -> Callable[[], np.ndarray]:
        """Copy a slot now. The function returned gives the copy's bytes, on any thread."""
        copy = state.clone()
        return lambda: copy.cpu().numpy().view(np.uint8)

    def fill_state(self, state: Tensor, data: np.ndarray) -> None:
        state.copy_(torch.tensor(data.view(np.float32)))

    def warm_up(self, names: Iterable[str]) -> None:
        """Nothing here is compiled."""
