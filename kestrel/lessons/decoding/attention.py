"""Causal attention, as the formula has it (day 17)."""

import torch
from torch import Tensor


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    """[heads, queries, keys]: how much each token takes from each. A row adds up to one.

    If there are fewer queries than keys, they are those of the last tokens.
    """
    scores = queries @ keys.mT / queries.shape[-1] ** 0.5
    positions = torch.arange(keys.shape[-2])
    future = positions > positions[-queries.shape[-2] :, None]
    return scores.masked_fill(future, -torch.inf).softmax(dim=-1)


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """All three, and the result, are [heads, tokens, head_dim]."""
    return attention_weights(queries, keys) @ values
