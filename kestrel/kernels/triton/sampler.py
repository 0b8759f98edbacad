"""The rule of `engine/sampler.py`, for a whole batch at once, where the logits are (day 23).

A step's logits can be 150 MB. Sampling on the GPU sends back three numbers a request.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

Request: TypeAlias = Any  # the engine's: only its `params` and `random` are used
MOST_DRAWN = 1 << 22  # logits in one draw, whose temporaries take about 50 bytes for each


def sample_on_device(logits: Tensor, requests: Sequence[Request]) -> list[tuple[int, float | None]]:
    """Each request's next token, and its log-probability if that was asked for."""
    top, tokens = logits.max(dim=1)
    drawing = [row for row, request in enumerate(requests) if not request.params.greedy]
    at_once = max(1, MOST_DRAWN // logits.shape[1])
    for first in range(0, len(drawing), at_once):
        rows = drawing[first : first + at_once]
        index = torch.tensor(rows, device=logits.device)
        tokens[index] = _draw(logits[index] - top[index, None], [requests[row] for row in rows])
    logprobs = top
    if any(request.params.logprobs for request in requests):
        logprobs = logits.log_softmax(dim=1).gather(1, tokens[:, None])[:, 0]
    tokens, logprobs, top = torch.stack([tokens.double(), logprobs.double(), top.double()]).cpu()
    if not top.isfinite().all():
        raise FloatingPointError("The model's logits are not finite. Try dtype='float32'.")
    return [
        (int(token), logprob if request.params.logprobs else None)
        for token, logprob, request in zip(
            tokens.tolist(), logprobs.tolist(), requests, strict=True
        )
    ]


def _draw(shifted: Tensor, requests: Sequence[Request]) -> Tensor:
    vocab = shifted.shape[1]
    settings = [
        (p.temperature, min(p.top_k, vocab) if p.top_k > 0 else vocab, p.top_p, r.random.random())
        for r in requests
        for p in [r.params]
    ]
    columns = torch.tensor(settings, dtype=torch.float64, device=shifted.device)
    temperature, top_k, top_p, u = columns.split(1, dim=1)
    weights = (shifted / temperature.float()).exp()
    if any(k < vocab or p < 1 for _, k, p, _ in settings):
        ranked = weights.topk(max(k for _, k, _, _ in settings)).values
        mass = ranked.cumsum(1, dtype=torch.float64)
        last = top_k.long() - 1
        reached = torch.searchsorted(mass, top_p * mass.gather(1, last))
        weights *= weights >= ranked.gather(1, torch.minimum(reached, last))
    edges = weights.cumsum(1, dtype=torch.float64)
    # Clamped so that a row of NaN reaches the check on `top`, not an index out of range.
    return torch.searchsorted(edges, u * edges[:, -1:], right=True)[:, 0].clamp(max=vocab - 1)
