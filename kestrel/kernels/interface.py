"""What the forward pass asks of a kernel set, and how a step's tokens are described (day 18)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = Any  # the kernel set's own: a NumPy array or a torch tensor
Matrix: TypeAlias = Any  # a weight matrix, in whatever layout the set's `pack` chose


@dataclass(frozen=True)
class Batch:
    """The tokens of one step, laid end to end with no padding. All arrays are int32 (day 21)."""

    token_ids: Array  # [tokens]
    positions: Array  # [tokens]: each token's place in its own sequence
    slots: Array  # [tokens]: where its KV goes, as block * block_size + offset
    starts: Array  # [sequences + 1]: sequence s has the rows starts[s] to starts[s + 1]
    block_tables: Array  # [sequences, most blocks]
    logit_rows: Array  # the rows whose next token is wanted
    singles: int  # this many sequences, at the front, have one row each
    longest: int  # the most rows that any sequence has

    def arrays(self) -> dict[str, Array]:
        return {name: x for name, x in vars(self).items() if not isinstance(x, int)}

    def map(self, move: Callable[[Array], Array]) -> Batch:
        """The same batch, with `move` applied to each of its arrays."""
        return replace(self, **{name: move(x) for name, x in self.arrays().items()})


@dataclass(frozen=True, slots=True)
class Span:
    """One sequence's share of a step: some tokens, the first at position `start` (day 19)."""

    token_ids: Sequence[int]
    start: int
    block_table: Sequence[int]
    wants_logits: bool


def span_slots(span: Span, block_size: int) -> list[int]:
    """The slot of each of the span's tokens."""
    table, places = span.block_table, range(span.start, span.start + len(span.token_ids))
    return [table[p // block_size] * block_size + p % block_size for p in places]


def pad_tables(spans: Sequence[Span]) -> np.ndarray:
    """A row for each span: its block table, and then zeros."""
    tables = np.zeros((len(spans), max(len(span.block_table) for span in spans)), np.int32)
    for index, span in enumerate(spans):
        tables[index, : len(span.block_table)] = span.block_table
    return tables


def make_batch(spans: Sequence[Span], block_size: int) -> Batch:
    """Built from lists: a decode step's arrays are too short to repay NumPy's cost per call."""
    token_ids: list[int] = []
    positions: list[int] = []
    slots, starts, logit_rows = [], [0], []
    for span in spans:
        token_ids.extend(span.token_ids)
        positions += range(span.start, span.start + len(span.token_ids))
        slots += span_slots(span, block_size)
        starts.append(len(token_ids))
        if span.wants_logits:
            logit_rows.append(len(token_ids) - 1)
    counts = [len(span.token_ids) for span in spans]
    return Batch(
        token_ids=np.array(token_ids, np.int32),
        positions=np.array(positions, np.int32),
        slots=np.array(slots, np.int32),
        starts=np.array(starts, np.int32),
        block_tables=pad_tables(spans),
        logit_rows=np.array(logit_rows, np.int32),
        singles=next((index for index, count in enumerate(counts) if count != 1), len(counts)),
        longest=max(counts),
    )


class Kernels(Protocol):
    """Kernels write into `out` and return nothing. Every array that they get is contiguous.

    `heads` is [tokens, query heads + 2 * KV heads, head_dim]: queries, then keys, then values.
    `cache` is one layer's KV, [2, KV heads, blocks, block_size, head_dim]. The order of the
    numbers inside one block is the set's own business.
    """

    device: Any  # "cpu", or PyTorch's device
    dtype: Any  # of weights and KV: a name such as "bfloat16", or PyTorch's dtype
    numerics: str  # changes whenever the set's bits can; it is part of every fingerprint

    def pack(self, weight: Array) -> Matrix:
        """Copy a matrix of [outputs, inputs] into the layout that `matmul` and `embed` read.

        The engine gives a NumPy array, as floats.py describes. A reader may give a torch tensor.
        """

    def upload(self, array: np.ndarray) -> Array:
        """Make an int32 or float32 array visible to the kernels."""

    def buffer(self, rows: int, columns: int, wide: bool = False) -> Array:
        """Room for activations. A `wide` buffer is float32 whatever the set's dtype."""

    def new_kv(self, shape: tuple[int, ...]) -> Array:
        """Room for every layer's `cache`, with undefined contents."""

    def copy_block(self, kv: Array, block: int) -> Callable[[], np.ndarray]:
        """Copy a block now. The function returned gives the copy's bytes, on any thread."""

    def fill_block(self, kv: Array, block: int, data: np.ndarray) -> None:
        """Put back the bytes that `copy_block` gave."""

    def embed(self, table: Matrix, token_ids: Array, out: Array) -> None:
        """out = table[token_ids]"""

    def take_rows(self, x: Array, rows: Array, out: Array) -> None:
        """out = x[rows]"""

    def matmul(self, x: Array, weight: Matrix, out: Array) -> None:
        """out = x @ weight.T"""

    def rms_norm(self, x: Array, add: Array | None, scale: Array, eps: float, out: Array) -> None:
        """x += add; out = x / sqrt(mean(x * x) + eps) * scale, row by row."""

    def norm_heads(self, heads: Array, scales: Array, eps: float) -> None:
        """RMS-normalise each token's first `len(scales)` heads, in place."""

    def rope(self, heads: Array, count: int, positions: Array, angles: Array) -> None:
        """Rotate each token's first `count` heads in place. Dimension i pairs with i + half."""

    def swiglu(self, gate_up: Array, out: Array) -> None:
        """out = silu(left half of a row) * right half"""

    def write_kv(self, heads: Array, slots: Array, cache: Array) -> None:
        """Store each token's keys and values in its slot."""

    def attention(self, heads: Array, cache: Array, batch: Batch, out: Array) -> None:
        """Each query attends to its sequence's KV, up to and including its own position."""


def device_type(kernels: Kernels) -> str:
    """Such as "cpu" or "cuda", without the number of a card."""
    return str(kernels.device).partition(":")[0]


def to_numpy(array: Array) -> np.ndarray:
    """The same numbers, where NumPy can read them. Only a GPU's are copied."""
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def block_bytes(kernels: Kernels, shape: tuple[int, ...]) -> int:
    """The size of one block of every layer's KV. Only the kernel set knows how it stores one."""
    return kernels.copy_block(kernels.new_kv(shape), 0)().nbytes
