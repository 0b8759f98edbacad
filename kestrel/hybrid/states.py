"""Recurrent state: layers that fold every token into a fixed number of floats (appendix 35).

A step reads one slot and writes another. So a snapshot is only a slot that is not given back, and
rejected guesses are undone by going on from an earlier slot. Nothing is ever copied.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from kestrel.engine.request import Request
from kestrel.hybrid.config import FULL
from kestrel.hybrid.model import HybridModel
from kestrel.hybrid.rules import snapshot_stride
from kestrel.hybrid.slots import Table
from kestrel.kernels.hybrid.shapes import StateBatch
from kestrel.kernels.interface import Batch, Span, block_bytes

RUNNING = 4  # slots of a request: before and after the step, and at its last two block boundaries


class States:
    """A slot is the state of every recurrent layer, after some number of tokens."""

    name, reach = "snapshots", 1
    fewest = RUNNING + 1

    def __init__(self, model: HybridModel, block_size: int) -> None:
        self.kernels, self.size = model.hybrid_kernels, model.state_size
        self.slot_bytes = 4 * self.size
        kv_bytes = block_bytes(model.kernels, model.config.shape_of(FULL, 1, block_size))
        self.stride = snapshot_stride(self.slot_bytes, kv_bytes, block_size)

    def position(self, tokens: int) -> int:
        return tokens

    def needed(self, request: Request, count: int) -> Iterable[int]:
        """A prompt is scored in passes of its own, and the step goes on from where they end."""
        end = request.computed + count
        scored = min(end, request.prompt_tokens) - 1
        return (scored, end) if _is_scoring(request) and scored > request.computed else (end,)

    def most(self, request: Request) -> int:
        return RUNNING + _is_scoring(request)

    def is_spare(self, blocks: int) -> bool:
        return blocks % self.stride == 0

    def allocate(self, slots: int) -> None:
        self.blank, self.scratch = slots, slots + 1  # two more than the pool knows of
        self.states = self.kernels.new_states(slots + 2, self.size)
        self.states[self.blank] = 0

    def copy_slot(self, slot: int) -> Callable[[], np.ndarray]:
        return self.kernels.copy_state(self.states[slot])

    def fill_slot(self, slot: int, data: np.ndarray) -> None:
        self.kernels.fill_state(self.states[slot], data)

    def describe(self, batch: Batch, spans: Sequence[Span], tables: Sequence[Table]) -> StateBatch:
        """A token works in the next slot that its span fills. Between passes that score a prompt,
        the state waits in the scratch slot."""
        reads, writes = list[int](), list[int]()
        for span, table in zip(spans, tables, strict=True):
            slot, ours = self.scratch, []
            for position in range(span.start + len(span.token_ids), span.start, -1):
                ours.append(slot := table.get(position, slot))
            ours.reverse()
            reads += [table.get(span.start, self.scratch) if span.start else self.blank, *ours[:-1]]
            writes += ours
        return StateBatch(self.states, np.array(reads, np.int32), np.array(writes, np.int32))


def _is_scoring(request: Request) -> bool:
    return request.first_wanted < request.prompt_tokens - 1
