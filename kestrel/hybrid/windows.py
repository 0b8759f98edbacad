"""Sliding windows: layers that need the KV of only the latest tokens (appendix 35)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kestrel.base.rounding import cdiv, round_up
from kestrel.engine.request import Request
from kestrel.hybrid.config import WINDOW
from kestrel.hybrid.model import HybridModel
from kestrel.hybrid.slots import Table
from kestrel.kernels.interface import Array, Batch, Span, block_bytes


class WindowBatch(NamedTuple):
    batch: Batch  # with the slots and tables of the window blocks
    layers: list[Array]


class Windows:
    """A slot is one block of every window layer's KV."""

    name, stride = "window_blocks", 1

    def __init__(self, model: HybridModel, block_size: int) -> None:
        self.model, self.kernels, self.block_size = model, model.kernels, block_size
        self.reach = model.config.window - 1
        self.slot_bytes = block_bytes(self.kernels, model.config.shape_of(WINDOW, 1, block_size))
        self.fewest = self._spanning(model.max_tokens)

    def position(self, tokens: int) -> int:
        return round_up(tokens, self.block_size)

    def needed(self, request: Request, count: int) -> Iterable[int]:
        first, last = self.position(request.computed + 1), self.position(request.computed + count)
        return range(first, last + 1, self.block_size)

    def most(self, request: Request) -> int:
        chunk = min(request.pending, self.model.max_tokens)
        return min(cdiv(len(request.tokens), self.block_size), self._spanning(chunk))

    def is_spare(self, blocks: int) -> bool:
        """None is: to resume anywhere would take every block, as with full attention."""
        return False

    def allocate(self, slots: int) -> None:
        self.scratch = slots  # one more than the pool knows of, for spans of no request's
        self.kv = self.kernels.new_kv(
            self.model.config.shape_of(WINDOW, slots + 1, self.block_size)
        )
        self.layers = list(self.kv)

    def copy_slot(self, slot: int) -> Callable[[], np.ndarray]:
        return self.kernels.copy_block(self.kv, slot)

    def fill_slot(self, slot: int, data: np.ndarray) -> None:
        self.kernels.fill_block(self.kv, slot, data)

    def describe(self, batch: Batch, spans: Sequence[Span], tables: Sequence[Table]) -> WindowBatch:
        size, slots = self.block_size, list[int]()
        blocks = np.full_like(batch.block_tables, self.scratch)
        sequences = dict(zip(batch.starts.tolist(), blocks, strict=False))  # by their first rows
        for span, table in zip(spans, tables, strict=True):
            if (row := sequences.get(len(slots))) is not None:
                row[[end // size - 1 for end in table]] = list(table.values())
            for place in range(span.start, span.start + len(span.token_ids)):
                block = table.get(place - place % size + size, self.scratch)
                slots.append(block * size + place % size)
        ours = replace(batch, slots=np.array(slots, np.int32), block_tables=blocks)
        return WindowBatch(ours.map(self.kernels.upload), self.layers)

    def _spanning(self, chunk: int) -> int:
        """A window, the chunk, a block in part, and one that `Slots.slide` keeps."""
        return cdiv(self.reach, self.block_size) + cdiv(chunk, self.block_size) + 2
