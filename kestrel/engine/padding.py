"""Pad a decode step up to one of the few sizes that have a CUDA graph (day 29)."""

from collections.abc import Sequence

from kestrel.kernels.interface import Span


def graph_sizes(max_seqs: int) -> list[int]:
    """Doubling at first, then even steps: padding never adds more than 15 rows."""
    return [size for size in (1, 2, 4, 8, *range(16, max_seqs, 16)) if size < max_seqs] + [max_seqs]


def pad_to_graph(spans: list[Span], sizes: Sequence[int], spare_block: int) -> list[Span] | None:
    """Fill the step up to the smallest recorded size that holds it.

    None if no graph will do: a span has several tokens or wants no logits, or there are too many.
    """
    decoding = all(len(span.token_ids) == 1 and span.wants_logits for span in spans)
    roomy = [size for size in sizes if size >= len(spans)]
    if not decoding or not roomy:
        return None
    # Padding writes KV like any row, so it gets a block of its own. At position 0 it reads least.
    return spans + [Span([0], 0, [spare_block], True)] * (min(roomy) - len(spans))
