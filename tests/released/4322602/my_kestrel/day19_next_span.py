from collections.abc import Sequence
from kestrel.kernels.interface import Span


def next_span(tokens: Sequence[int], computed: int, count: int, block_table: Sequence[int]) -> Span:
    """The `count` tokens after the `computed` ones. Only the last token's logits are of any use."""
    end = computed + count
    return Span(tokens[computed:end], computed, block_table, wants_logits=end == len(tokens))
