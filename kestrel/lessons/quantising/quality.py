"""Measure how far an engine's predictions have moved from another's (appendix 32)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.engine.runner import Runner
from kestrel.engine.scoring import log_softmax
from kestrel.kernels.interface import Span, to_numpy
from kestrel.model.llama import Llama


@dataclass(frozen=True)
class Quality:
    """Of one engine, against the original, as means over the same tokens."""

    perplexity: float
    rise: float  # of the perplexity: 0.01 is 1%
    divergence: float  # KL, in nats, of its chances from the original's
    agreement: float  # how often both have the same favourite
    rise_error: float  # standard errors, as if the tokens were independent
    divergence_error: float


def predictions(runner: Runner, window: Sequence[int]) -> Iterator[np.ndarray]:
    """Every token's log-probability, at each place of the window's second half but the last.

    The first half is only context. It writes over the pool's first blocks, so turn caching off.
    """
    table, half = list(range(cdiv(len(window), runner.block_size))), len(window) // 2
    runner.forward([Span(window[:half], 0, table, False)])
    for start in range(half, len(window) - 1, rows := runner.model.max_seqs):
        places = range(start, min(start + rows, len(window) - 1))
        logits = runner.forward([Span([window[place]], place, table, True) for place in places])
        yield from map(log_softmax, to_numpy(logits))


def compare(
    original: Runner, others: Mapping[str, Runner], windows: Sequence[Sequence[int]]
) -> dict[str, Quality]:
    """The quality of each of the others, on these windows of tokens."""
    losses, found = [], {name: list[tuple[float, float, bool]]() for name in others}
    for window in windows:
        wanted, right = window[len(window) // 2 + 1 :], list(predictions(original, window))
        losses += [-row[token] for row, token in zip(right, wanted, strict=True)]
        for name, runner in others.items():
            for p, q, token in zip(right, predictions(runner, window), wanted, strict=True):
                found[name].append(
                    (-q[token], (np.exp(p) * (p - q)).sum(), p.argmax() == q.argmax())
                )
    return {name: _summary(np.array(losses), *np.transpose(rows)) for name, rows in found.items()}


def _summary(before: np.ndarray, losses: np.ndarray, kl: np.ndarray, same: np.ndarray) -> Quality:
    """From each token's loss under the original and under the other, divergence, and agreement."""
    more, root = losses - before, np.sqrt(len(losses))
    return Quality(
        perplexity=float(np.exp(losses.mean())),
        rise=float(np.expm1(more.mean())),
        divergence=float(kl.mean()),
        agreement=float(same.mean()),
        rise_error=float(np.exp(more.mean()) * more.std() / root),
        divergence_error=float(kl.std() / root),
    )


def weight_bytes(model: Llama) -> int:
    """Of every matrix and norm. A table that is also the head counts once."""
    w = model.weights
    parts: list[Any] = [w.embedding, w.head, w.final_norm, *w.qkv_biases]
    parts += [part for layer in w.layers for part in vars(layer).values() if part is not None]
    return sum(map(_bytes, {id(part): part for part in parts}.values()))


def _bytes(part: Any) -> int:
    """A quantised matrix is a tuple, and so are a layer's experts."""
    return sum(map(_bytes, part)) if isinstance(part, tuple) else getattr(part, "nbytes", 0)
