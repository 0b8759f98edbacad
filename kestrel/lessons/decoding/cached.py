"""Greedy decoding on the engine's own model, with one block as the KV cache (day 19)."""

from collections.abc import Iterator, Sequence

from kestrel.engine.span import next_span
from kestrel.kernels.interface import make_batch
from kestrel.model.llama import Llama


def generate_cached(model: Llama, prompt: Sequence[int], new_tokens: int) -> Iterator[int]:
    """Yield the likeliest next token, `new_tokens` times. No token is computed twice."""
    capacity = len(prompt) + new_tokens
    if not prompt or capacity > model.max_len:
        raise ValueError(f"The text needs a prompt, and at most {model.max_len:,} tokens in all.")
    kv = list(model.kernels.new_kv(model.config.kv_shape(1, capacity)))
    tokens, computed = list(prompt), 0
    while len(tokens) < capacity:
        count = min(len(tokens) - computed, model.max_tokens)
        span = next_span(tokens, computed, count, [0])
        logits = model.forward(make_batch([span], capacity).map(model.kernels.upload), kv)
        computed += count
        if span.wants_logits:
            tokens.append(int(logits[0].argmax()))
            yield tokens[-1]
