from __future__ import annotations
from collections.abc import Sequence
from kestrel.kernels.interface import Span
from kestrel.kernels.interface import Batch
import numpy as np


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


build_batch = make_batch
