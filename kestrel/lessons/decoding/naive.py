"""Greedy decoding that keeps nothing: each new token costs a pass over all the others (day 18)."""

from collections.abc import Iterator, Sequence

from kestrel.lessons.decoding.plain import PlainModel


def generate(model: PlainModel, prompt: Sequence[int], max_tokens: int) -> Iterator[int]:
    """Yield the likeliest next token, `max_tokens` times. The caller may stop sooner."""
    tokens = list(prompt)
    for _ in range(max_tokens):
        logits = model.forward(tokens)
        tokens.append(int(logits.argmax()))
        yield tokens[-1]
