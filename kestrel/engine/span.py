"""Which of a sequence's tokens go through the model next, now that KV is kept (day 19)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kestrel.kernels.interface import Batch, Span


def next_span(tokens: Sequence[int], computed: int, count: int, block_table: Sequence[int]) -> Span:
    """The `count` tokens after the `computed` ones. Only the last token's logits are of any use."""
    end = computed + count
    return Span(tokens[computed:end], computed, block_table, wants_logits=end == len(tokens))


def joined(batch: Batch, spans: Sequence[Span]) -> Batch:
    """The same rows and logits, but a span that goes on from the one before joins its sequence.

    A span gives one row of logits, so each guess, and each token of a prompt that is scored, is a
    span of its own. Left so, attention would read the request's whole KV once for each.
    """
    first = [n for n, span in enumerate(spans) if not (n and _follows(spans[n - 1], span))]
    if len(first) == len(spans):
        return batch
    counts = np.diff(starts := batch.starts[[*first, -1]])
    sizes = {"singles": int(np.argmax(counts > 1)), "longest": int(counts.max())}
    return replace(batch, starts=starts, block_tables=batch.block_tables[first], **sizes)


def _follows(before: Span, span: Span) -> bool:
    adjacent = span.start == before.start + len(before.token_ids)
    return adjacent and span.block_table == before.block_table
